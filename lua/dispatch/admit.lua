#!lua
-- Decides each action of a violation. Only one that is queued spends anything.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the execution, then each action's rate window
-- Arguments    execution_id, execution_given, rule, target, queue, actions, definition_id?, token?, replay_id?
--              An action: type, idempotency_key, activity_id, rate?; if configured, idempotent and input
-- Result       results (type, result, idempotency_key, activity_id?, reason?), execution_id?, replayed
local activity = require("execution.lib.activity")
local audit = require("audit.lib.audit")
local clock = require("core.clock")
local Execution = require("execution.lib.execution")
local follow_up = require("execution.lib.follow_up")
local idempotency = require("execution.lib.idempotency")
local replay = require("core.replay")
local tenant = require("core.tenant")
local Window = require("core.window")
local window_cap = require("core.window_cap")

local MOST_THROTTLED = 100000
-- About what an activity takes besides its input.
local RECORD_BYTES = 1024

local now = clock.now

---@param execution Execution
---@param action table
---@param queue integer
---@return string|nil
local function why_dropped(execution, action, queue)
  if redis.call("SCARD", tenant.queued) >= queue then
    return string.format("the queue is full, with %d activities", queue)
  elseif redis.call("ZCARD", tenant.throttled) >= MOST_THROTTLED then
    return string.format("%d activities are throttled", MOST_THROTTLED)
  elseif not idempotency.has_room() or action.rate and not window_cap.has_room(tenant.window_counts) then
    return "the tenant's windows hold as many actions as they may"
  end
  return execution:lack_of_room(#action.input + RECORD_BYTES)
end

---@param execution Execution
---@param action table
---@param window Window|nil
---@param queue integer
---@return string result
---@return string|nil reason
local function decide(execution, action, window, queue)
  if not action.input then
    return "unknown", "no such action is configured for this tenant"
  elseif idempotency.has("pending", action.idempotency_key) then
    return "duplicate", "the same action is pending"
  elseif idempotency.has("started", action.idempotency_key) then
    return "duplicate", "the same action started within its window"
  elseif window and window:next_slot(now, 1) > now then
    return "ratelimited", "over " .. action.rate.text
  end
  local reason = why_dropped(execution, action, queue)
  return reason and "dropped" or "queued", reason
end

---@param execution Execution
---@param call table
---@param action table
---@param window Window|nil
local function enqueue(execution, call, action, window)
  if window then
    window:pass(now)
    window_cap.count(tenant.window_counts, now + window.every)
  end
  execution:put("input:" .. action.activity_id, action.input)
  activity.enqueue(execution, {
    activity_id = action.activity_id,
    action = action.type,
    attempt = 1,
    rule = call.rule,
    target = call.target,
    dispatched = {
      idempotency_key = action.idempotency_key,
      idempotent = action.idempotent,
      token = call.token,
      tries = 0,
    },
  }, now)
end

return follow_up.each(function(call, key, ...)
  local first = replay.recall(call.replay_id)
  if first then
    first.replayed = true
    return first
  end

  local execution = Execution.open(call.execution_id, key, call.definition_id)
  local window_keys, reply = { ... }, { results = {}, replayed = false }
  for position, action in ipairs(call.actions) do
    local window = action.rate and Window.new(window_keys[position], action.rate)
    local result, reason = decide(execution, action, window, call.queue)
    local outcome = { type = action.type, result = result, reason = reason, idempotency_key = action.idempotency_key }
    reply.results[position] = outcome
    if result == "queued" then
      enqueue(execution, call, action, window)
      outcome.activity_id, reply.execution_id = action.activity_id, call.execution_id
    else
      audit.write({
        tenant = tenant.name,
        result = result,
        reason = reason,
        latency = 0,
        rule = call.rule,
        target = call.target,
        action = action.type,
        token = call.token,
        definition_id = call.definition_id,
        execution_id = call.execution_given and call.execution_id or nil,
      })
    end
  end
  if reply.execution_id then
    replay.remember(call.replay_id, reply)
  end
  return reply
end)
