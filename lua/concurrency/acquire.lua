#!lua
-- Gives a permit if one is free and nobody is ahead. Otherwise joins the line, or stays in it.
--
-- Shared keys  the tenant's concurrency keys
-- Call keys    the semaphore's
-- Arguments    permit, limit, lease_ms, waits, quota, execution_id?, arrival? (from its last answer), replay_id?
-- Result       admitted, replayed; for a waiter also arrival, and ask_again if vanished waiters may still be ahead
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local holders = require("concurrency.lib.holders")
local Index = require("core.index")
local replay = require("core.replay")
local Semaphore = require("concurrency.lib.semaphore")

local index = Index.shared("concurrency")

--- A waiter brings its arrival back, so that it keeps its place through an outage.
---@param semaphore Semaphore
---@param call table
---@return number
local function join_line(semaphore, call)
  local arrival = tonumber(redis.call("ZSCORE", semaphore.line, call.permit)) or call.arrival
  if not arrival then
    local last = tonumber(redis.call("ZRANGE", semaphore.line, -1, -1, "WITHSCORES")[2]) or 0
    arrival = math.max(clock.now, last + 1)
  end
  redis.call("ZADD", semaphore.line, digits(arrival), call.permit)
  redis.call("ZADD", semaphore.alive, digits(clock.now_ms + Semaphore.ALIVE_MS), call.permit)
  return arrival
end

return calls.each(function(call, ...)
  local semaphore, permit = Semaphore.open(...), call.permit
  -- A permit that lapsed may be another's by now, so its repeat is a new attempt.
  if semaphore:has_permit(permit) or (replay.recall(call.replay_id) or {}).released then
    return { admitted = true, replayed = true }
  end
  if not semaphore.limit then
    redis.call("UNLINK", ...)
  end
  local unsure = semaphore:reap()
  -- A waiter that comes back must not undo a newer caller's limit.
  local limit = call.arrival and semaphore.limit or call.limit
  local free, arrival = limit - Semaphore.live(semaphore.permits), nil
  if call.waits or free > 0 then
    index:need_room(call.quota, semaphore:member(permit))
    arrival = join_line(semaphore, call)
  end
  semaphore.limit = limit
  redis.call("HSET", semaphore.key, "limit", limit)

  local ahead, result = redis.call("ZRANK", semaphore.line, permit), { admitted = false, replayed = false }
  if ahead and ahead < free then
    semaphore:leave_line(permit)
    semaphore:lease(permit, call.lease_ms, index)
    holders.note(semaphore, permit, call.execution_id)
    result.admitted = true
    replay.remember(call.replay_id, result)
  elseif call.waits or arrival and unsure then
    index:put(semaphore:member(permit), clock.now_ms + Semaphore.ALIVE_MS)
    result.arrival, result.ask_again = arrival, unsure
  elseif semaphore:leave_line(permit) then
    index:remove(semaphore:member(permit))
  end
  semaphore:settle()
  return result
end)
