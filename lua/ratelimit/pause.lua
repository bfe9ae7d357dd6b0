#!lua flags=allow-oom
-- Lets nobody pass a limiter for a while. Held callers find out when their old slot comes.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    duration, record?
-- Result       paused, replayed, paused_until?
local calls = require("lib.calls")
local clock = require("lib.clock")
local Index = require("lib.index")
local limiter = require("lib.limiter")
local pause = require("lib.pause")
local Replay = require("lib.replay")

local index = Index.new("ratelimit", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])

return calls.each(function(call, key, window_key)
  return replay:once(call.record, function()
    local state = limiter.read(key, window_key)
    if not state then
      return { paused = false }
    end
    pause.begin(state, clock.now + call.duration)
    limiter.write(state, index)
    return { paused = true, paused_until = state.paused_until }
  end)
end)
