#!lua
-- Revives an activity that failed or timed out.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the execution
-- Arguments    execution_id, activity_id, timeout, actions?, definition_id?, replay_id?
-- Result       the activity, with replayed
local activity = require("execution.lib.activity")
local calls = require("core.calls")
local change = require("execution.lib.change_activity")
local clock = require("core.clock")
local idempotency = require("execution.lib.idempotency")
local permitted = require("execution.lib.permitted")

return change(function(execution, state, call)
  permitted(state, call.actions)
  local dispatched = state.dispatched
  if state.status ~= "failed" and state.status ~= "timed_out" then
    calls.refuse("conflict", "The activity is `" .. state.status .. "`. Only one that failed or timed out "
      .. "can be retried.")
  elseif dispatched and idempotency.has("pending", dispatched.idempotency_key) then
    calls.refuse("conflict", "The same action is pending again on this target. Wait for that one to end.")
  end
  state.error = nil
  if dispatched then
    dispatched.tries = 0
    activity.enqueue(execution, state, clock.now)
  else
    state.gives_up = clock.now + call.timeout
    state.deadline = state.gives_up
    activity.save(execution, state, "queued")
  end
end)
