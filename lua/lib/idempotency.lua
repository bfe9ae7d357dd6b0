-- Which actions are pending on a target, or started on it within their window.
local clock = require("lib.clock")
local digits = require("lib.digits")
local ledger = require("lib.ledger")

-- No activity is pending for as long as this, so it only clears up after one that was deleted by hand.
local PENDING_SECONDS = 7 * 86400
local MOST = 1000000

local idempotency = {}

---@alias Marker "pending"|"started"

---@param marker Marker
---@param key string
---@return boolean
function idempotency.has(marker, key)
  return (tonumber(redis.call("ZSCORE", ledger.idempotency, marker .. " " .. key)) or 0) > clock.now
end

---@return boolean
function idempotency.has_room()
  return redis.call("ZCARD", ledger.idempotency) < MOST
    or redis.call("ZCOUNT", ledger.idempotency, "-inf", digits(clock.now)) > 0
end

---@param marker Marker
---@param key string
---@param window number|nil  microseconds, for `started`
function idempotency.set(marker, key, window)
  local lapsed = redis.call("ZCOUNT", ledger.idempotency, "-inf", digits(clock.now))
  if lapsed > 0 then
    redis.call("ZREMRANGEBYRANK", ledger.idempotency, 0, math.min(lapsed, 20) - 1)
  end
  local ends = clock.now + (window or PENDING_SECONDS * 1e6)
  redis.call("ZADD", ledger.idempotency, digits(ends), marker .. " " .. key)
  redis.call("EXPIRE", ledger.idempotency, PENDING_SECONDS)
end

---@param marker Marker
---@param key string
function idempotency.clear(marker, key)
  redis.call("ZREM", ledger.idempotency, marker .. " " .. key)
end

return idempotency
