-- Whether an action of a violation is queued. Nothing here writes, so a dry run decides by the same rules.
local clock = require("core.clock")
local idempotency = require("execution.lib.idempotency")
local tenant = require("core.tenant")
local window_cap = require("core.window_cap")

local MOST_THROTTLED = 100000

local admission = {
  -- About what an activity takes besides its input.
  RECORD_BYTES = 1024,
}

local DUPLICATES = {
  { marker = "pending", key = "idempotency_key", reason = "the same action is pending" },
  { marker = "started", key = "idempotency_key", reason = "the same action started within its window" },
  { marker = "delivered", key = "delivery", reason = "this delivery has queued it already" },
}

---@class Wanted
---@field type string
---@field idempotency_key string
---@field delivery string|nil  stands for this action in this delivery of a source
---@field rate table|nil
---@field activity_id string|nil  with `idempotent` and `input`, only if the action is configured
---@field idempotent boolean|nil
---@field input string|nil

---@class Refusal
---@field result "unknown"|"duplicate"|"ratelimited"|"dropped"
---@field reason string
---@field duplicate_of Original|nil

---@param action Wanted
---@param queue integer  its size
---@param unstored integer  what a dry run has queued
---@return string|nil
local function why_full(action, queue, unstored)
  if redis.call("SCARD", tenant.queued) + unstored >= queue then
    return string.format("the queue is full, with %d activities", queue)
  elseif redis.call("ZCARD", tenant.throttled) >= MOST_THROTTLED then
    return string.format("%d activities are throttled", MOST_THROTTLED)
  elseif not idempotency.has_room() or action.rate and not window_cap.has_room(tenant.window_counts) then
    return "the tenant's windows hold as many actions as they may"
  end
end

--- Why the action is not queued. The caller has still to find room for it in its execution.
---@param action Wanted
---@param window Window|nil
---@param queue integer
---@param unstored integer
---@return Refusal|nil
function admission.refusal(action, window, queue, unstored)
  if not action.input then
    return { result = "unknown", reason = "no such action is configured for this tenant" }
  end
  for _, kind in ipairs(DUPLICATES) do
    local key = action[kind.key]
    if key and idempotency.has(kind.marker, key) then
      return { result = "duplicate", reason = kind.reason, duplicate_of = idempotency.original(kind.marker, key) }
    end
  end
  if window and window:next_slot(clock.now, 1) > clock.now then
    return { result = "ratelimited", reason = "over " .. action.rate.text }
  end
  return admission.dropped(why_full(action, queue, unstored))
end

---@param reason string|nil
---@return Refusal|nil
function admission.dropped(reason)
  return reason and { result = "dropped", reason = reason }
end

return admission
