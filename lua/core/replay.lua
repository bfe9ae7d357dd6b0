-- Retry records: what each write with a `request_id` answered, so that a repeat acts once and gets that answer.
--
-- A record's id is a hash of the operation, its target and the caller's ids. It is nil without a `request_id`.
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local tenant = require("core.tenant")
local to_json = require("core.to_json")

local KEPT_MS = 5 * 60 * 1000
local MOST_RECORDS = 100000
local REAPED_AT_ONCE = 200

local results, by_expiry = tenant.replays, tenant.replays_by_expiry
local written = false

local replay = {}

---@param id string|nil
---@return table|nil
function replay.recall(id)
  local expires_ms = id and redis.call("ZSCORE", by_expiry, id)
  local result = expires_ms and tonumber(expires_ms) >= clock.now_ms and redis.call("HGET", results, id)
  return result and cjson.decode(result) or nil
end

---@param ... string  ids
function replay.forget(...)
  redis.call("HDEL", results, ...)
  redis.call("ZREM", by_expiry, ...)
end

--- Drops records that have expired or are over the cap, and lets both keys expire with the last record.
local function tidy()
  local expired = redis.call("ZCOUNT", by_expiry, "-inf", "(" .. digits(clock.now_ms))
  local surplus = redis.call("ZCARD", by_expiry) - MOST_RECORDS
  local count = math.min(math.max(expired, surplus), REAPED_AT_ONCE)
  if count > 0 then
    replay.forget(unpack(redis.call("ZRANGE", by_expiry, 0, count - 1)))
  end
  local last = redis.call("ZRANGE", by_expiry, -1, -1, "WITHSCORES")[2]
  if last then
    redis.call("PEXPIREAT", results, digits(tonumber(last)))
    redis.call("PEXPIREAT", by_expiry, digits(tonumber(last)))
  end
end

---@param id string|nil
---@param result table
---@param from number|nil  when its five minutes begin, in microseconds; by default now
function replay.remember(id, result, from)
  if not id then
    return
  end
  redis.call("HSET", results, id, to_json(result))
  redis.call("ZADD", by_expiry, digits(math.ceil((from or clock.now) / 1000) + KEPT_MS), id)
  if not written then
    written = true
    calls.finally(tidy)
  end
end

--- Runs `act` unless this request has run already.
---@param id string|nil
---@param act fun(): table
---@return table result  with `replayed`
function replay.once(id, act)
  local result = replay.recall(id)
  local replayed = result ~= nil
  if not replayed then
    result = act()
    replay.remember(id, result)
  end
  result.replayed = replayed
  return result
end

return replay
