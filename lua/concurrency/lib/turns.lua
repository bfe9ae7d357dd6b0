-- Whose turn it is. A waiter may enter when there is room for it and for everyone ahead, so nobody is starved.
--
-- The weight of a waiter, if it is over 1, is the field `waiter:<permit>` of the semaphore's own hash.
local calls = require("core.calls")
local prefixed = require("concurrency.lib.prefixed")

local PREFIX = "waiter:"
-- Each waiter that takes a permit wakes the next ones, so a long line needs no long script.
local WOKEN_AT_ONCE = 8
-- Where weights are in use, a waiter further back than this waits for the line to move up.
local WEIGHED_AT_ONCE = 100

local turns = {}

---@param semaphore Semaphore
---@param waiters string[]  at least one
function turns.forget(semaphore, waiters)
  if semaphore.extra then
    redis.call("HDEL", semaphore.key, prefixed(PREFIX, waiters))
  end
end

---@param semaphore Semaphore
---@param waiter string
---@param weight integer
function turns.note(semaphore, waiter, weight)
  if weight == 1 then
    turns.forget(semaphore, { waiter })
  else
    semaphore.extra = semaphore.extra or 0
    redis.call("HSET", semaphore.key, PREFIX .. waiter, weight, "extra", semaphore.extra)
  end
end

--- Of the first `count` waiters, those who need wait no longer. That includes any who is heavier than a lowered
--- limit: it will be shed, so no room is kept for it.
---@param semaphore Semaphore
---@param count integer
---@return string[]
local function due_among_first(semaphore, count)
  local waiters, due, free = redis.call("ZRANGE", semaphore.line, 0, count - 1), {}, semaphore:free()
  for position, stored in ipairs(waiters[1] and redis.call("HMGET", semaphore.key, prefixed(PREFIX, waiters)) or {}) do
    local weight = tonumber((stored or "1"):match("^[1-9]%d*$"))
      or calls.damaged(semaphore.key, "a waiter's weight is not a whole number")
    local is_too_heavy = weight > semaphore.limit
    free = is_too_heavy and free or free - weight
    due[#due + 1] = (is_too_heavy or free >= 0) and waiters[position] or nil
  end
  return due
end

---@param semaphore Semaphore
---@param waiter string  in line, and no heavier than the limit
---@return boolean
function turns.has_come(semaphore, waiter)
  local ahead = redis.call("ZRANK", semaphore.line, waiter)
  if not semaphore.extra then
    return ahead < semaphore:free()
  end
  return ahead < WEIGHED_AT_ONCE and table.remove(due_among_first(semaphore, ahead + 1)) == waiter
end

---@param semaphore Semaphore
---@return string[]
function turns.to_wake(semaphore)
  if semaphore.extra then
    return due_among_first(semaphore, WOKEN_AT_ONCE)
  end
  local free = math.min(semaphore:free(), WOKEN_AT_ONCE)
  return free > 0 and redis.call("ZRANGE", semaphore.line, 0, free - 1) or {}
end

return turns
