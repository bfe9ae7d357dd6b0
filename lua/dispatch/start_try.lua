#!lua flags=allow-oom
-- Starts one try of a dispatched activity under a lease, unless the throttle holds it back.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the execution, the action's throttle window
-- Arguments    action, execution_id, activity_id, lease, lease_for, window, throttle
-- Result       the action's input as JSON, or nil if there is nothing to run
local activity = require("execution.lib.activity")
local clock = require("core.clock")
local Execution = require("execution.lib.execution")
local follow_up = require("execution.lib.follow_up")
local idempotency = require("execution.lib.idempotency")

return follow_up.each(function(call, key, window_key)
  local execution = Execution.open(call.execution_id, key)
  local state = execution:activity(call.activity_id)
  local dispatched = state and state.dispatched
  if not dispatched then
    return activity.unlist(activity.reference(call.action, call.execution_id, call.activity_id))
  end

  local repeated = state.status == "in_progress" and dispatched.lease == call.lease
  if not repeated then
    activity.enforce_deadline(execution, state)
    local due = state.next_try and state.next_try <= clock.now
    if not due or not activity.pass_throttle(execution, state, call.throttle, window_key) then
      return nil
    end
    state.attempt = state.attempt + (dispatched.started_at and 1 or 0)
    dispatched.lease, dispatched.tries, dispatched.started_at = call.lease, dispatched.tries + 1, clock.now
    idempotency.set("started", dispatched.idempotency_key, call.window)
  end
  activity.begin(execution, state, call.lease_for)
  return redis.call("HGET", key, "input:" .. call.activity_id) or nil
end)
