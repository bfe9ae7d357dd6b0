#!lua flags=allow-oom
-- Cancels an activity that is waiting, and wakes its held caller.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the execution
-- Arguments    execution_id, activity_id, topic, actions?, definition_id?, replay_id?
-- Result       the activity, with replayed
local activity = require("execution.lib.activity")
local calls = require("core.calls")
local change = require("execution.lib.change_activity")
local permitted = require("execution.lib.permitted")
local signal = require("core.signal")

return change(function(execution, state, call)
  permitted(state, call.actions)
  if state.status ~= "queued" and state.status ~= "throttled" then
    calls.refuse("conflict", "The activity is `" .. state.status .. "`. Only one that is queued or throttled "
      .. "can be cancelled.")
  end
  activity.finish(execution, state, "cancelled", "cancelled")
  signal(call.topic)
end)
