#!lua flags=allow-oom
-- Gives a limiter a rate that wins over its callers'. It replaces an earlier override.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    limit, every, most_strict, duration?, change, replay_id?
-- Result       done, replayed, ends?
local calls = require("core.calls")
local changes = require("core.changes")
local clock = require("core.clock")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local override = require("ratelimit.lib.override")
local replay = require("core.replay")
local signal = require("core.signal")

local index = Index.shared("ratelimit")

return calls.each(function(call, key, window_key)
  return replay.once(call.replay_id, function()
    local state = limiter.read(key, window_key)
    if not state then
      return { done = false }
    elseif state.calendar then
      calls.refuse("conflict", "The limiter counts by the calendar, and takes no override. "
        .. "Use `ratelimit/adjust` or `ratelimit/pause`, or have its callers send another `limit`.")
    elseif state.window and call.limit > call.most_strict then
      calls.refuse("conflict", "The limiter is `strict`. Send a `limit` of at most " .. call.most_strict .. ".")
    end
    local ends, earlier = call.duration and clock.now + call.duration, state.override
    local replaced = earlier and earlier.replaced or { limit = state.limit, every = state.every }
    local new = { limit = call.limit, every = call.every, ends = ends or override.NEVER, replaced = replaced }
    state.override = new
    limiter.change(state, new, state.tolerance)
    limiter.write(state, index)
    override.store(key, new)
    if not (earlier and earlier.limit == new.limit and earlier.every == new.every and earlier.ends == new.ends) then
      signal(key)
      local lasts = ends and string.format(", for %.14g s", call.duration / 1e6) or ""
      changes.log(call.change, string.format("%d per %g s%s", call.limit, call.every / 1e6, lasts))
    end
    return { done = true, ends = ends }
  end)
end)
