-- Who holds each permit, and since when: a field `holder:<permit>` of the semaphore's own hash, which goes with it.
local clock = require("core.clock")
local digits = require("core.digits")

local PREFIX = "holder:"
-- The highest `limit`, and the strays that `holders.note` lets pass.
local MOST_NOTES = 13000
local EXAMINED_AT_ONCE = 500

local holders = {}

---@param permits string[]
---@return string ...
local function fields(permits)
  local names = {}
  for position, permit in ipairs(permits) do
    names[position] = PREFIX .. permit
  end
  return unpack(names)
end

---@param semaphore Semaphore
---@param permits string[]  at least one
function holders.forget(semaphore, permits)
  local removed = redis.call("HDEL", semaphore.key, fields(permits))
  if removed > 0 then
    redis.pcall("HINCRBY", semaphore.key, "holders", -removed)
  end
end

--- An older Weir removes a permit and leaves its note. This looks for such notes in one stretch of the hash.
---@param semaphore Semaphore
local function drop_strays(semaphore)
  local names, noted, strays = redis.call("HKEYS", semaphore.key), {}, {}
  for step = 1, math.min(#names, EXAMINED_AT_ONCE) do
    noted[#noted + 1] = names[(clock.now + step) % #names + 1]:match("^" .. PREFIX .. "(.*)")
  end
  for position, score in ipairs(noted[1] and redis.call("ZMSCORE", semaphore.permits, unpack(noted)) or {}) do
    strays[#strays + 1] = not score and noted[position] or nil
  end
  if strays[1] then
    holders.forget(semaphore, strays)
  end
end

---@param semaphore Semaphore
---@param permit string  just granted
---@param execution_id string|nil
function holders.note(semaphore, permit, execution_id)
  local count = tonumber(redis.call("HGET", semaphore.key, "holders")) or 0
  if count < MOST_NOTES then
    count = count + redis.call("HSET", semaphore.key, PREFIX .. permit, clock.now_text .. " " .. (execution_id or ""))
    redis.call("HSET", semaphore.key, "holders", digits(count))
  end
  if count >= MOST_NOTES or count > 1.25 * redis.call("ZCARD", semaphore.permits) then
    drop_strays(semaphore)
  end
end

---@param key string
---@param permits string[]  at least one
---@return (string|false)[]  for each, `<microseconds> <execution id, if any>`
function holders.read(key, permits)
  return redis.call("HMGET", key, fields(permits))
end

return holders
