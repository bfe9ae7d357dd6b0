-- Who holds each permit, and since when: a field `holder:<permit>` of the semaphore's own hash, which goes with it.
--
-- A note also has its permit's weight, if that is over 1. The field `extra` is the sum of `weight - 1` over all notes,
-- so that the weight held is known without reading them.
local clock = require("core.clock")
local digits = require("core.digits")
local prefixed = require("concurrency.lib.prefixed")

local PREFIX = "holder:"
-- The highest `limit`, and the strays that `holders.note` lets pass.
local MOST_NOTES = 13000
local EXAMINED_AT_ONCE = 500

local holders = {}

---@param note string|false
---@return {acquired_at: number|nil, weight: integer, execution_id: string|nil}
function holders.parse(note)
  local acquired_at, weight, execution_id = (note or ""):match("^(%d+)%*?(%d*) (.*)$")
  return {
    acquired_at = tonumber(acquired_at),
    weight = tonumber(weight) or 1,
    execution_id = execution_id ~= "" and execution_id or nil,
  }
end

--- How much these permits add to `extra`.
---@param semaphore Semaphore
---@param permits string[]  at least one
---@return integer
function holders.extra_of(semaphore, permits)
  local extra = 0
  for _, note in ipairs((semaphore.extra or 0) > 0 and holders.read(semaphore.key, permits) or {}) do
    extra = extra + holders.parse(note).weight - 1
  end
  return extra
end

---@param semaphore Semaphore
---@param by integer
local function change_extra(semaphore, by)
  if by ~= 0 then
    semaphore.extra = redis.call("HINCRBY", semaphore.key, "extra", by)
  end
end

---@param semaphore Semaphore
---@param permits string[]  at least one
function holders.forget(semaphore, permits)
  change_extra(semaphore, -holders.extra_of(semaphore, permits))
  local removed = redis.call("HDEL", semaphore.key, prefixed(PREFIX, permits))
  if removed > 0 then
    redis.pcall("HINCRBY", semaphore.key, "holders", -removed)
  end
end

--- An older Weir removes a permit and leaves its note. This looks for such notes in one stretch of the hash.
---@param semaphore Semaphore
function holders.drop_strays(semaphore)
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
---@return integer
local function count_notes(semaphore)
  return tonumber(redis.call("HGET", semaphore.key, "holders")) or 0
end

--- A stray note's weight still counts as held, so it must not wait for the next grant to be dropped.
---@param semaphore Semaphore
function holders.free_stray_weight(semaphore)
  if (semaphore.extra or 0) > 0 and count_notes(semaphore) > redis.call("ZCARD", semaphore.permits) then
    holders.drop_strays(semaphore)
  end
end

---@param semaphore Semaphore
---@param permit string  just granted
---@param weight integer
---@param execution_id string|nil
function holders.note(semaphore, permit, weight, execution_id)
  local count = count_notes(semaphore)
  if count < MOST_NOTES or weight > 1 then
    -- A repeat that comes after its lease has lapsed may replace its own old note.
    change_extra(semaphore, weight - 1 - holders.extra_of(semaphore, { permit }))
    local note = clock.now_text .. (weight > 1 and "*" .. weight or "") .. " " .. (execution_id or "")
    count = count + redis.call("HSET", semaphore.key, PREFIX .. permit, note)
    redis.call("HSET", semaphore.key, "holders", digits(count))
  end
  if count >= MOST_NOTES or count > 1.25 * redis.call("ZCARD", semaphore.permits) then
    holders.drop_strays(semaphore)
  end
end

---@param key string
---@param permits string[]  at least one
---@return (string|false)[]  for each, `<microseconds>[*<weight>] <execution id, if any>`
function holders.read(key, permits)
  return redis.call("HMGET", key, prefixed(PREFIX, permits))
end

return holders
