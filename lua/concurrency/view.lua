#!lua flags=no-writes
-- Reads a semaphore.
--
-- Call keys  the semaphore's
-- Result     nil, or limit, held (a weight), waiting
local calls = require("core.calls")
local holders = require("concurrency.lib.holders")
local Semaphore = require("concurrency.lib.semaphore")

local STRETCH = 500

--- A read cannot reap, so it leaves out the weight of lapsed permits itself. Any acquire or waiter reaps them.
---@param semaphore Semaphore
---@return integer
local function held(semaphore)
  local live, extra = Semaphore.live(semaphore.permits), semaphore.extra or 0
  local lapsed = extra > 0 and redis.call("ZCARD", semaphore.permits) - live or 0
  for first = 0, lapsed - 1, STRETCH do
    local permits = redis.call("ZRANGE", semaphore.permits, first, math.min(first + STRETCH, lapsed) - 1)
    extra = extra - holders.extra_of(semaphore, permits)
  end
  return live + extra
end

return calls.each(function(_, key, permits, line, ...)
  calls.check(key)
  calls.check(line)
  local semaphore = Semaphore.open(key, permits, line, ...)
  return semaphore.limit and {
    limit = semaphore.limit,
    held = held(semaphore),
    waiting = Semaphore.live(semaphore.alive),
  }
end)
