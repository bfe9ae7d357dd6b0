-- An activity's changes of status. Runners' activities and dispatched ones go through the same ones.
local audit = require("audit.lib.audit")
local clock = require("core.clock")
local digits = require("core.digits")
local idempotency = require("execution.lib.idempotency")
local signal = require("core.signal")
local tenant = require("core.tenant")
local to_json = require("core.to_json")

local DAY = 86400e6
-- For a try that an older replica started.
local DEFAULT_TRIES = 3
-- Shorter than the deadline that an ended activity drops, so it always fits.
local NO_ROOM = "(no room)"
local now = clock.now

---@class Activity  times are microseconds
---@field activity_id string
---@field action string
---@field status string|nil
---@field attempt integer
---@field highest_attempt integer|nil  set once `attempt` has gone down
---@field error string|nil
---@field output string|nil
---@field throttle table|nil
---@field next_try number|nil     when it may be tried
---@field deadline number|nil     when it is overdue; set while it is pending
---@field gives_up number|nil     when throttling turns into timing out
---@field dispatched Dispatched|nil  set if Weir performs it

---@class Dispatched
---@field idempotency_key string
---@field idempotent boolean
---@field token string|nil        the name of the token that dispatched it
---@field tries integer           since it was dispatched, or retried by hand
---@field most_tries integer|nil
---@field waits integer|nil       how often it has backed off from its receiver
---@field waits_until number|nil  when waiting for its receiver turns into timing out
---@field delivery string|nil     the key of its `delivered` marker, if a source dispatched it
---@field started_at number|nil
---@field lease string|nil        the try whose result is not known yet
---@field last_report string|nil  lets a worker repeat its report

local signalled = false

local activity = { DAY = DAY }

--- How the tenant's sets name an activity. Ids hold no control characters.
---@param action string
---@param execution_id string
---@param activity_id string
---@return string
function activity.reference(action, execution_id, activity_id)
  return action .. "\t" .. execution_id .. "\t" .. activity_id
end

---@param action string
---@return integer
function activity.throttled_now(action)
  return redis.call("ZLEXCOUNT", tenant.throttled, "[" .. action .. "\t", "(" .. action .. "\n")
end

--- The actions that have throttled activities, with one seek each.
---@param most integer
---@return string[]
function activity.throttled_actions(most)
  local actions, from = {}, "-"
  while #actions < most do
    local reference = redis.call("ZRANGE", tenant.throttled, from, "+", "BYLEX", "LIMIT", 0, 1)[1]
    if not reference then
      break
    end
    table.insert(actions, reference:match("^[^\t]*"))
    -- A line feed sorts just after the tab, and so after every reference of this action.
    from = "(" .. actions[#actions] .. "\n"
  end
  return actions
end

--- Takes a reference out of every set, for an activity that has ended or is gone.
---@param reference string
function activity.unlist(reference)
  redis.call("SREM", tenant.queued, reference)
  for _, set in ipairs({ tenant.throttled, tenant.ready, tenant.deadlines }) do
    redis.call("ZREM", set, reference)
  end
end

--- An outcome is never refused, so where the tenant has no room for its texts, it is stored without them.
---@param execution Execution
---@param state Activity
local function fit_texts(execution, state)
  for _, field in ipairs({ "error", "detail", "output" }) do
    if state[field] and execution:make_room(0, #to_json(state[field]) + #field) then
      state[field] = NO_ROOM
    end
  end
end

--- Moves a reference from the set of one status to that of another. Only two statuses have a set.
---@param reference string
---@param action string
---@param from string|nil
---@param to string
local function move(reference, action, from, to)
  if from == "queued" then
    redis.call("SREM", tenant.queued, reference)
  elseif from == "throttled" then
    redis.call("ZREM", tenant.throttled, reference)
  end
  if to == "queued" then
    redis.call("SADD", tenant.queued, reference)
  elseif to == "throttled" then
    if activity.throttled_now(action) == 0 then
      redis.call("HSET", tenant.totals, "throttled_since_us:" .. action, clock.now_text)
    end
    redis.call("ZADD", tenant.throttled, "0", reference)
  end
end

--- Stores the activity under a status, and lists it where that status belongs.
---@param execution Execution
---@param state Activity
---@param status string
function activity.save(execution, state, status)
  local from, reference = state.status, activity.reference(state.action, execution.id, state.activity_id)
  if status ~= from then
    move(reference, state.action, from, status)
  end
  if state.dispatched and state.next_try then
    redis.call("ZADD", tenant.ready, digits(state.next_try), reference)
  elseif state.dispatched and (from == "queued" or from == "throttled") then
    redis.call("ZREM", tenant.ready, reference)
  end
  if state.deadline then
    redis.call("ZADD", tenant.deadlines, digits(state.deadline), reference)
  else
    redis.call("ZREM", tenant.deadlines, reference)
  end
  fit_texts(execution, state)
  state.position = state.position or execution.summary.activities
  state.status, state.updated_at, state.created_at = status, now, state.created_at or now
  execution:put("activity:" .. state.activity_id, to_json(state))
  execution:commit(from, status)
end

---@param execution Execution
---@param state Activity
---@param at number  when a worker may take it
function activity.enqueue(execution, state, at)
  state.next_try, state.deadline = at, now + DAY
  if at <= now and not signalled then
    signalled = true
    signal("work", tenant.name)
  end
  local original = { execution_id = execution.id, activity_id = state.activity_id }
  idempotency.set("pending", state.dispatched.idempotency_key, original)
  activity.save(execution, state, "queued")
end

--- The audit event of a dispatched activity that has ended.
---@param execution Execution
---@param state Activity
---@return table
function activity.event(execution, state)
  return {
    time = state.updated_at,
    tenant = tenant.name,
    result = state.status == "succeeded" and "ok" or "error",
    reason = state.error or state.detail,
    latency = state.dispatched.started_at and state.updated_at - state.dispatched.started_at or 0,
    rule = state.rule,
    target = state.target,
    action = state.action,
    token = state.dispatched.token,
    definition_id = execution.summary.definition_id,
    execution_id = execution.id,
    activity_id = state.activity_id,
    late = state.dispatched.late,
  }
end

---@param execution Execution
---@param state Activity
---@param status "succeeded"|"failed"|"timed_out"|"cancelled"
---@param error string|nil
---@param cancelled_by string|nil  the name of a token
function activity.finish(execution, state, status, error, cancelled_by)
  local dispatched, was_pending = state.dispatched, state.deadline ~= nil
  state.error, state.next_try, state.deadline, state.gives_up = error, nil, nil, nil
  if dispatched then
    dispatched.late, dispatched.waits, dispatched.waits_until = not was_pending or nil, nil, nil
  end
  if dispatched and (status == "succeeded" or status == "cancelled") then
    execution:put("input:" .. state.activity_id, nil)
  end
  local reason = error or state.detail
  activity.save(execution, state, status)
  if not dispatched then
    return
  end
  -- A late result leaves the markers alone: a newer dispatch of the same action may own them by now.
  if was_pending then
    idempotency.clear("pending", dispatched.idempotency_key)
    if dispatched.idempotent and status ~= "succeeded" then
      idempotency.clear("started", dispatched.idempotency_key)
    end
  end
  local markers = { started = dispatched.idempotency_key, delivered = dispatched.delivery }
  for marker, key in pairs(state.output and markers or {}) do
    idempotency.add_output(marker, key, state.activity_id, state.output)
  end
  local event = activity.event(execution, state)
  event.reason = reason
  if status == "cancelled" then
    -- The result stays `error`, since an older replica cannot read an event with any other.
    event.cancelled, event.dispatched_by, event.token = true, event.token, cancelled_by
  end
  audit.write(event)
end

--- Makes the activity `throttled`.
---@param execution Execution
---@param state Activity
---@param cause string  what is shown as its `rate_limit`
---@param next_try number
---@param deadline number
function activity.hold_back(execution, state, cause, next_try, deadline)
  local history = state.throttle or { started_at = now, count = 0 }
  history.rate_limit, history.count, history.last_throttled_at = cause, history.count + 1, now
  state.throttle, state.next_try, state.deadline = history, next_try, deadline
  activity.save(execution, state, "throttled")
end

---@param execution Execution
---@param state Activity
---@param time_allowed number
function activity.begin(execution, state, time_allowed)
  state.error, state.next_try, state.deadline = nil, nil, now + time_allowed
  activity.save(execution, state, "in_progress")
end

--- After a try that may work next time: queues an idempotent action again, and fails any other.
---@param execution Execution
---@param state Activity
---@param error string
---@param back_off number
function activity.try_again_or_fail(execution, state, error, back_off)
  local dispatched = state.dispatched
  if dispatched.idempotent and dispatched.tries < (dispatched.most_tries or DEFAULT_TRIES) then
    state.error = error
    activity.enqueue(execution, state, now + back_off)
  else
    activity.finish(execution, state, "failed", error)
  end
end

--- Acts on the activity's deadline, if it has passed.
---@param execution Execution
---@param state Activity
function activity.enforce_deadline(execution, state)
  if not state.deadline or now < state.deadline then
    return
  elseif state.status == "throttled" then
    local cause = (state.dispatched or {}).waits_until == state.deadline and ": " .. state.throttle.rate_limit or ""
    activity.finish(execution, state, "timed_out", "still throttled when its time ran out" .. cause)
  elseif state.status == "queued" and state.dispatched then
    activity.finish(execution, state, "timed_out", "no worker took it within 24 h")
  elseif state.status == "queued" then
    activity.finish(execution, state, "timed_out", "its runner did not start it again in time")
  elseif state.dispatched then
    activity.try_again_or_fail(execution, state, "outcome unknown: its replica died or stalled", 0)
  else
    activity.finish(execution, state, "failed", "its runner did not finish it within 24 h")
  end
end

return activity
