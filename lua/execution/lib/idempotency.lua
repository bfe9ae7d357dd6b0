-- Which actions are pending on a target, or started on it within their window.
local clock = require("core.clock")
local digits = require("core.digits")
local tenant = require("core.tenant")

-- An activity clears its own marker when it ends. This expiry is for one that was deleted by hand.
local PENDING_SECONDS = 7 * 86400
local MOST = 1000000

local idempotency = {}

---@alias Marker "pending"|"started"

---@param marker Marker
---@param key string
---@return boolean
function idempotency.has(marker, key)
  return (tonumber(redis.call("ZSCORE", tenant.idempotency, marker .. " " .. key)) or 0) > clock.now
end

---@return boolean
function idempotency.has_room()
  return redis.call("ZCARD", tenant.idempotency) < MOST
    or redis.call("ZCOUNT", tenant.idempotency, "-inf", digits(clock.now)) > 0
end

---@param marker Marker
---@param key string
---@param window number|nil  microseconds, for `started`
function idempotency.set(marker, key, window)
  local lapsed = redis.call("ZCOUNT", tenant.idempotency, "-inf", digits(clock.now))
  if lapsed > 0 then
    redis.call("ZREMRANGEBYRANK", tenant.idempotency, 0, math.min(lapsed, 20) - 1)
  end
  local ends = clock.now + (window or PENDING_SECONDS * 1e6)
  redis.call("ZADD", tenant.idempotency, digits(ends), marker .. " " .. key)
  redis.call("EXPIRE", tenant.idempotency, PENDING_SECONDS)
end

---@param marker Marker
---@param key string
function idempotency.clear(marker, key)
  redis.call("ZREM", tenant.idempotency, marker .. " " .. key)
end

return idempotency
