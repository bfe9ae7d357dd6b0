#!lua flags=allow-oom
-- Ends a limiter's pause, and tells the replicas that hold its callers.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    change, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local changes = require("core.changes")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local pause = require("ratelimit.lib.pause")
local replay = require("core.replay")
local signal = require("core.signal")

local index = Index.shared("ratelimit")

return calls.each(function(call, key, window_key)
  return replay.once(call.replay_id, function()
    local state = limiter.read(key, window_key)
    if not (state and pause.finish(state)) then
      return { done = false }
    end
    limiter.write(state, index)
    signal(key)
    changes.log(call.change)
    return { done = true }
  end)
end)
