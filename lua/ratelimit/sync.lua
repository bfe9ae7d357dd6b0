#!lua flags=allow-oom
-- Takes a vendor's word on what is left. It never adds a slot, so replies may be reported in any order.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    remaining, reset? (at or after), periods?, replay_id?
-- Result       synced, replayed, remaining?, paused_until?, resets_at?
local calls = require("core.calls")
local clock = require("core.clock")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local pause = require("ratelimit.lib.pause")
local replay = require("core.replay")
local settle = require("ratelimit.lib.settle")

local index = Index.shared("ratelimit")
local now = clock.now

return calls.each(function(call, key, window_key)
  return replay.once(call.replay_id, function()
    local reset = call.reset and pause.end_of(call.reset, "reset")
    local state = limiter.read(key, window_key)
    if not state then
      return { synced = false }
    end
    -- A count whose reset has passed is about a window that is over.
    if not reset or reset > now then
      if reset and call.remaining == 0 then
        pause.begin(state, reset)
      else
        settle.lower_to(state, call.remaining)
      end
      limiter.write(state, index)
    end
    return {
      synced = true,
      remaining = limiter.remaining(state),
      paused_until = state.paused_until > now and state.paused_until or nil,
      resets_at = state.ends,
    }
  end)
end)
