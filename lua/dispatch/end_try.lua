#!lua flags=allow-oom
-- Records how one try went. A try that has a successor is ignored, so a stalled worker overwrites nothing.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the execution
-- Arguments    execution_id, activity_id, lease, outcome, throttle, detail?
--              outcome: ok, failed, transient, unknown (it may yet be reported), or refused (to be throttled)
-- Result       whether the activity is waiting again
local activity = require("execution.lib.activity")
local Execution = require("execution.lib.execution")
local follow_up = require("execution.lib.follow_up")
local idempotency = require("execution.lib.idempotency")

--- What became of a try that was already given up on. Success also spares a retry that is waiting.
---@param execution Execution
---@param state Activity
---@param call table
local function record_late(execution, state, call)
  if call.outcome == "ok" then
    state.detail = call.detail
    activity.finish(execution, state, "succeeded")
  elseif call.outcome ~= "unknown" and state.status == "failed" then
    state.error = call.detail
    activity.save(execution, state, "failed")
  end
end

---@param execution Execution
---@param state Activity
---@param call table
local function record(execution, state, call)
  if call.outcome == "ok" then
    state.detail = call.detail
    activity.finish(execution, state, "succeeded")
  elseif call.outcome == "failed" then
    activity.finish(execution, state, "failed", call.detail)
  elseif call.outcome == "refused" then
    idempotency.clear("started", state.dispatched.idempotency_key)
    activity.throttle(execution, state, call.throttle, call.detail)
  elseif call.outcome == "unknown" then
    activity.try_again_or_fail(execution, state, "outcome unknown: " .. call.detail)
  else
    activity.try_again_or_fail(execution, state, call.detail)
  end
end

return follow_up.each(function(call, key)
  local execution = Execution.open(call.execution_id, key)
  local state = execution:activity(call.activity_id)
  local dispatched = state and state.dispatched
  if not dispatched then
    return false
  end

  local report = call.lease .. " " .. call.outcome
  if dispatched.last_report == report then
    -- The worker never heard that this was recorded, so it has not printed the event.
    follow_up.events[1] = not state.deadline and activity.event(execution, state) or nil
  elseif dispatched.lease == call.lease then
    dispatched.last_report = report
    dispatched.lease = call.outcome == "unknown" and call.lease or nil
    if state.status == "in_progress" then
      record(execution, state, call)
    else
      record_late(execution, state, call)
    end
  end
  return state.next_try ~= nil
end)
