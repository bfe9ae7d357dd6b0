-- What writes with a `request_id` answered, so that a repeat acts once and gets the first result.
local calls = require("lib.calls")
local clock = require("lib.clock")
local digits = require("lib.digits")
local to_json = require("lib.to_json")

local KEPT_MS = 5 * 60 * 1000
local MOST_RECORDS = 100000
local REAPED_AT_ONCE = 200

---@class Replay
---@field results string    hash: record id -> result as JSON
---@field by_expiry string  sorted set of record ids
local Replay = {}
Replay.__index = Replay

---@param results string
---@param by_expiry string
---@return Replay
function Replay.new(results, by_expiry)
  return setmetatable({ results = results, by_expiry = by_expiry }, Replay)
end

---@param id string|nil  nil when the caller sent no `request_id`
---@return table|nil
function Replay:recall(id)
  local expires_ms = id and redis.call("ZSCORE", self.by_expiry, id)
  local result = expires_ms and tonumber(expires_ms) >= clock.now_ms and redis.call("HGET", self.results, id)
  return result and cjson.decode(result) or nil
end

---@param ... string  record ids
function Replay:forget(...)
  redis.call("HDEL", self.results, ...)
  redis.call("ZREM", self.by_expiry, ...)
end

--- Drops what has expired or is over the cap, and lets both keys go with their last record.
function Replay:tidy()
  local expired = redis.call("ZCOUNT", self.by_expiry, "-inf", "(" .. digits(clock.now_ms))
  local surplus = redis.call("ZCARD", self.by_expiry) - MOST_RECORDS
  local count = math.min(math.max(expired, surplus), REAPED_AT_ONCE)
  if count > 0 then
    self:forget(unpack(redis.call("ZRANGE", self.by_expiry, 0, count - 1)))
  end
  local last = redis.call("ZRANGE", self.by_expiry, -1, -1, "WITHSCORES")[2]
  if last then
    redis.call("PEXPIREAT", self.results, digits(tonumber(last)))
    redis.call("PEXPIREAT", self.by_expiry, digits(tonumber(last)))
  end
end

---@param id string|nil
---@param result table
---@param from number|nil  when its five minutes begin, in microseconds; by default now
function Replay:remember(id, result, from)
  if not id then
    return
  end
  redis.call("HSET", self.results, id, to_json(result))
  redis.call("ZADD", self.by_expiry, digits(math.ceil((from or clock.now) / 1000) + KEPT_MS), id)
  if not self.written then
    self.written = true
    calls.finally(function() self:tidy() end)
  end
end

--- Runs `act` unless this request has run already.
---@param id string|nil
---@param act fun(): table
---@return table result  with `replayed`
function Replay:once(id, act)
  local result = self:recall(id)
  local replayed = result ~= nil
  if not replayed then
    result = act()
    self:remember(id, result)
  end
  result.replayed = replayed
  return result
end

return Replay
