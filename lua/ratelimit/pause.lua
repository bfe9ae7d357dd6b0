#!lua flags=allow-oom
-- Lets nobody pass a limiter for a while. Held callers find out when their old slot comes.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    duration, change?, replay_id?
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
    local state = limiter.read(key, window_key)
    if not state then
      return { paused = false }
    end
    local paused_until = state.paused_until
    pause.begin(state, clock.now + call.duration)
    limiter.write(state, index)
    if state.paused_until > paused_until then
      changes.log(call.change, string.format("for %g s", call.duration / 1e6))
    end
    return { paused = true, paused_until = state.paused_until }
  end)
end)
