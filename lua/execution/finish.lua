#!lua flags=allow-oom
-- A runner says how its action went.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the execution
-- Arguments    execution_id, activity_id, status, error?, definition_id?, replay_id?
-- Result       the activity, with replayed
local activity = require("execution.lib.activity")
local calls = require("core.calls")
local change = require("execution.lib.change_activity")

return change(function(execution, state, call)
  if state.dispatched then
    calls.refuse("conflict", "Weir performs this activity, and finishes it itself.")
  elseif state.status == "in_progress" then
    activity.finish(execution, state, call.status, call.error)
  elseif state.status ~= call.status then
    calls.refuse("conflict", "The activity is `" .. state.status .. "`. Only one in progress can be finished.")
  end
end)
