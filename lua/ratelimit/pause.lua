#!lua flags=allow-oom
-- Lets nobody pass a limiter for a while. Held callers find out when their old slot comes.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    ends (at or after), change?, periods?, replay_id?
-- Result       paused, replayed, paused_until?
local calls = require("core.calls")
local changes = require("core.changes")
local clock = require("core.clock")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local pause = require("ratelimit.lib.pause")
local replay = require("core.replay")

local index = Index.shared("ratelimit")

return calls.each(function(call, key, window_key)
  return replay.once(call.replay_id, function()
    local ends = pause.end_of(call.ends, "until")
    local state = limiter.read(key, window_key)
    if not state then
      return { paused = false }
    elseif ends > math.max(clock.now, state.paused_until) then
      pause.begin(state, ends)
      limiter.write(state, index)
      changes.log(call.change, string.format("for %.14g s", (ends - clock.now) / 1e6))
    end
    local paused = state.paused_until > clock.now
    return { paused = paused, paused_until = paused and state.paused_until or nil }
  end)
end)
