#!lua flags=allow-oom
-- Acts on an activity's deadline, whether or not anyone is asking about it.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the execution
-- Arguments    action, execution_id, activity_id
local activity = require("execution.lib.activity")
local Execution = require("execution.lib.execution")
local follow_up = require("execution.lib.follow_up")

return follow_up.each(function(call, key)
  local execution = Execution.open(call.execution_id, key)
  local state = execution:activity(call.activity_id)
  if state and state.deadline and state.action == call.action then
    activity.enforce_deadline(execution, state)
  else
    activity.unlist(activity.reference(call.action, call.execution_id, call.activity_id))
  end
end)
