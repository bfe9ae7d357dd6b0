#!lua flags=no-writes
-- Finds what is due in a tenant.
--
-- Shared keys  the tenant's execution keys
-- Result       overdue (references), ready (whether a worker has something to try), next_in?,
--              waking (whether `wake.lua` has more to do)
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local tenant = require("core.tenant")

---@param set string
---@return number
local function earliest(set)
  return tonumber(redis.call("ZRANGE", set, 0, 0, "WITHSCORES")[2]) or math.huge
end

return calls.each(function()
  local ready_at = earliest(tenant.ready)
  local next_due = math.min(ready_at, earliest(tenant.deadlines))
  if redis.call("EXISTS", tenant.controls) == 1 then
    -- A tenant with a pause or an override stays on the agenda, where the metrics find it.
    next_due = math.min(next_due, clock.now + 60e6)
  end
  return {
    overdue = redis.call("ZRANGE", tenant.deadlines, "-inf", digits(clock.now), "BYSCORE", "LIMIT", 0, 100),
    waking = redis.call("EXISTS", tenant.waking) == 1,
    ready = ready_at <= clock.now,
    next_in = next_due < math.huge and math.max(next_due - clock.now, 0) or nil,
  }
end)
