#!lua flags=allow-oom
-- Gives a limiter the rate back that it had before its override.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    change, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local changes = require("core.changes")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local replay = require("core.replay")
local signal = require("core.signal")

local index = Index.shared("ratelimit")

return calls.each(function(call, key, window_key)
  return replay.once(call.replay_id, function()
    local state = limiter.read(key, window_key)
    if not (state and state.override) then
      return { done = false }
    end
    limiter.change(state, state.override.replaced, state.tolerance)
    state.override, state.override_ended = nil, true
    limiter.write(state, index)
    signal(key)
    changes.log(call.change)
    return { done = true }
  end)
end)
