#!lua flags=no-writes
-- Finds what is due in a tenant.
--
-- Shared keys  the ledger
-- Result       overdue (references), ready (whether a worker has something to try), next_in?
local calls = require("lib.calls")
local clock = require("lib.clock")
local digits = require("lib.digits")
local ledger = require("lib.ledger")

---@param set string
---@return number
local function earliest(set)
  return tonumber(redis.call("ZRANGE", set, 0, 0, "WITHSCORES")[2]) or math.huge
end

return calls.each(function()
  local ready_at = earliest(ledger.ready)
  local next_due = math.min(ready_at, earliest(ledger.deadlines))
  return {
    overdue = redis.call("ZRANGE", ledger.deadlines, "-inf", digits(clock.now), "BYSCORE", "LIMIT", 0, 100),
    ready = ready_at <= clock.now,
    next_in = next_due < math.huge and math.max(next_due - clock.now, 0) or nil,
  }
end)
