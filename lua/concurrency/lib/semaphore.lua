-- A semaphore: leased permits, and a line of waiters whose replicas keep refreshing their places.
--
-- A waiter and the permit that it becomes share one id, and one place in the tenant's quota.
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local holders = require("concurrency.lib.holders")
local Index = require("core.index")
local signal = require("core.signal")
local turns = require("concurrency.lib.turns")

local REAPED_AT_ONCE = 100
local now_ms = digits(clock.now_ms)

---@class Semaphore
---@field key string      hash: limit, the holders, and weights
---@field permits string  sorted set, by the end of the lease in milliseconds
---@field line string     sorted set of waiters, by arrival
---@field alive string    sorted set of waiters, by when they count as vanished
---@field limit integer|nil
---@field extra integer|nil  what the permits weigh beyond 1 each; nil until a caller has a weight over 1
local Semaphore = {
  -- A waiter that is not refreshed for this long has vanished. It may block others for 10 s at most.
  ALIVE_MS = 9000,
  -- As `REFRESH` in `src/concurrency/keeper.rs`.
  REFRESH_MS = 4000,
}
Semaphore.__index = Semaphore

---@param key string
---@param permits string
---@param line string
---@param alive string
---@return Semaphore
function Semaphore.open(key, permits, line, alive)
  local limit, extra = unpack(redis.call("HMGET", key, "limit", "extra"))
  if limit and not (limit:find("^[1-9]%d*$") and (extra or "0"):find("^%d+$")) then
    calls.damaged(key)
  end
  local semaphore = { key = key, permits = permits, line = line, alive = alive }
  semaphore.limit, semaphore.extra = tonumber(limit), limit and tonumber(extra) or nil
  return setmetatable(semaphore, Semaphore)
end

---@param set string
---@return integer
function Semaphore.live(set)
  return redis.call("ZCOUNT", set, now_ms, "+inf")
end

--- The weight that may still enter. It is too low, never too high, while lapsed permits are left to reap.
---@return integer
function Semaphore:free()
  return (self.limit or 0) - Semaphore.live(self.permits) - (self.extra or 0)
end

---@param permit string
---@return string
function Semaphore:member(permit)
  return Index.member(self.key) .. " " .. permit
end

---@param permit string
---@return boolean
function Semaphore:has_permit(permit)
  return self.limit ~= nil and (tonumber(redis.call("ZSCORE", self.permits, permit)) or 0) >= clock.now_ms
end

---@param permit string
---@param lease_ms number
---@param index Index
function Semaphore:lease(permit, lease_ms, index)
  redis.call("ZADD", self.permits, digits(clock.now_ms + lease_ms), permit)
  index:put(self:member(permit), clock.now_ms + lease_ms)
  -- Nothing announces the end of a lease. Replicas with waiters must learn of one that ends before their next look.
  if lease_ms < Semaphore.ALIVE_MS and redis.call("EXISTS", self.line) == 1 then
    signal(self.key)
  end
end

---@param ... string  waiters
---@return boolean  whether any was in line
function Semaphore:leave_line(...)
  redis.call("ZREM", self.alive, ...)
  turns.forget(self, { ... })
  return redis.call("ZREM", self.line, ...) > 0
end

---@param permits string[]  at least one
function Semaphore:take_back(permits)
  redis.call("ZREM", self.permits, unpack(permits))
  holders.forget(self, permits)
end

--- Drops some lapsed permits and vanished waiters.
---@return boolean more  whether vanished waiters may still be in line, or lapsed weight still be counted
function Semaphore:reap()
  local lapsed = redis.call("ZRANGE", self.permits, "-inf", "(" .. now_ms, "BYSCORE", "LIMIT", 0, REAPED_AT_ONCE)
  if lapsed[1] then
    self:take_back(lapsed)
  end
  holders.free_stray_weight(self)
  local vanished = redis.call("ZRANGE", self.alive, "-inf", "(" .. now_ms, "BYSCORE", "LIMIT", 0, REAPED_AT_ONCE)
  if vanished[1] then
    self:leave_line(unpack(vanished))
  end
  return #vanished == REAPED_AT_ONCE or #lapsed == REAPED_AT_ONCE and (self.extra or 0) > 0
end

--- After a change: wakes those whose turn has come, and lets the keys go when they are idle.
---@return string[] woken
function Semaphore:settle()
  local woken = turns.to_wake(self)
  for _, waiter in ipairs(woken) do
    signal(waiter)
  end
  local idle_ms = 0
  for _, set in ipairs({ self.permits, self.alive }) do
    idle_ms = math.max(idle_ms, tonumber(redis.call("ZRANGE", set, -1, -1, "WITHSCORES")[2]) or 0)
  end
  for _, key in ipairs({ self.key, self.permits, self.line, self.alive }) do
    redis.call("PEXPIREAT", key, digits(idle_ms))
  end
  return woken
end

return Semaphore
