-- An exact sliding window: never more than `limit` in any span of `every`. Times are microseconds.
--
-- It is a sorted set with one hit for each call, scored by time. A hit is `<units before it>+<its cost>`:
-- calls that cost 1, 5 and 1 are `0+1`, `1+5` and `6+1`. So one subtraction sums any run of hits.
local calls = require("core.calls")
local digits = require("core.digits")

local TRIMMED_AT_ONCE = 50
local MOST_RENUMBERED = 200

---@class Window
---@field key string
---@field limit integer
---@field every number
local Window = {}
Window.__index = Window

---@param key string
---@param rate {limit: integer, every: number}
---@return Window
function Window.new(key, rate)
  return setmetatable({ key = key, limit = rate.limit, every = rate.every }, Window)
end

---@class Hit
---@field before integer  units taken before it
---@field through integer units taken up to and with it
---@field at number

---@param ... string|number  what follows the key in a ZRANGE for one member
---@return Hit|nil
function Window:hit(...)
  local found = redis.call("ZRANGE", self.key, ...)
  if found[1] then
    local at, before, cost = tonumber(found[2]), found[1]:match("^(%d+)%+(%d+)$")
    if not before or at < 0 or at > 2 ^ 53 then
      calls.damaged(self.key, "a member is not `<units before it>+<cost>`, scored by a time")
    end
    return { before = tonumber(before), through = before + cost, at = at }
  end
end

---@param back integer  1 is the newest
---@return Hit|nil
function Window:from_end(back)
  return self:hit(-back, -back, "WITHSCORES")
end

--- Units that still count at `now`, future ones included.
---@param now number
---@return integer
function Window:used(now)
  local oldest = self:hit("(" .. digits(now - self.every), "+inf", "BYSCORE", "LIMIT", 0, 1, "WITHSCORES")
  return oldest and self:from_end(1).through - oldest.before or 0
end

--- The earliest time, from `now` on and after every hit, at which `cost` more units fit.
---@param now number
---@param cost integer
---@return number
function Window:next_slot(now, cost)
  local newest = self:from_end(1)
  if not newest then
    return now
  end
  -- The call fits once unit number `unit` has left the window, so this searches for the hit that holds it.
  -- If every cost was 1, the first guess is right.
  local unit = newest.through + cost - self.limit
  local low, high = 1, self.limit - cost + 1
  local guess = high
  while unit > 0 and low <= high do
    local hit = self:from_end(guess)
    if not hit or hit.through < unit then
      high = guess - 1
    elseif hit.before >= unit then
      low = guess + 1
    else
      return math.max(now, newest.at, hit.at + self.every)
    end
    guess = math.floor((low + high) / 2)
  end
  return math.max(now, newest.at)
end

--- Takes the slot that `next_slot` offered.
---@param now number
---@param slot number
---@param cost integer
function Window:take(now, slot, cost)
  local newest = self:from_end(1)
  -- Padded, so that hits with equal times keep their order.
  redis.call("ZADD", self.key, digits(slot), string.format("%015.0f+%d", newest and newest.through or 0, cost))
  self:trim(now)
end

--- Drops a bounded number of the hits that have left the window.
---@param now number
function Window:trim(now)
  local past = redis.call("ZCOUNT", self.key, "-inf", digits(now - self.every))
  if past > 0 then
    redis.call("ZREMRANGEBYRANK", self.key, 0, math.min(past, TRIMMED_AT_ONCE) - 1)
  end
end

--- Takes one unit now, which `next_slot` must have allowed, and lets the window expire once it is empty.
---@param now number
function Window:pass(now)
  self:take(now, now, 1)
  redis.call("PEXPIREAT", self.key, digits(math.ceil((now + self.every) / 1000)))
end

--- Removes the hit that `pass` made at `at`. Each later hit counts the units before it, and so is written anew.
--- If there are very many, the slot stays spent, which errs on the safe side.
---@param key string
---@param at number
function Window.give_back(key, at)
  local hits = redis.call("ZRANGE", key, digits(at), "+inf", "BYSCORE", "LIMIT", 0, MOST_RENUMBERED, "WITHSCORES")
  if tonumber(hits[2]) ~= at or #hits == 2 * MOST_RENUMBERED then
    return
  end
  -- Every hit costs 1, so each takes the name of the one before it, and the last name goes.
  for position = 3, #hits, 2 do
    redis.call("ZADD", key, hits[position + 1], hits[position - 2])
  end
  redis.call("ZREM", key, hits[#hits - 1])
end

return Window
