#!lua
-- Gives a permit if there is room for it and for all who are ahead. Otherwise joins the line, or stays in it.
--
-- Shared keys  the tenant's concurrency keys
-- Call keys    the semaphore's
-- Arguments    permit, limit, weight?, lease_ms, waits, quota, execution_id?, arrival? (from its last answer),
--              replay_id?
-- Result       admitted, replayed; for a waiter also arrival, and ask_again if there is more to reap
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local holders = require("concurrency.lib.holders")
local Index = require("core.index")
local replay = require("core.replay")
local Semaphore = require("concurrency.lib.semaphore")
local turns = require("concurrency.lib.turns")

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
  local semaphore, permit, weight = Semaphore.open(...), call.permit, call.weight or 1
  -- A permit that lapsed may be another's by now, so its repeat is a new attempt.
  if semaphore:has_permit(permit) or (replay.recall(call.replay_id) or {}).released then
    return { admitted = true, replayed = true }
  end
  if not semaphore.limit then
    redis.call("UNLINK", ...)
  end
  local unsure = semaphore:reap()
  -- A waiter that comes back must not undo a newer caller's limit.
  local limit, arrival = call.arrival and semaphore.limit or call.limit, nil
  -- A waiter that a lowered limit has no room for would only hold up the line.
  local waits = call.waits and weight <= limit
  if waits or Semaphore.live(semaphore.permits) + weight <= limit then
    index:need_room(call.quota, semaphore:member(permit))
    arrival = join_line(semaphore, call)
    turns.note(semaphore, permit, weight)
  end
  semaphore.limit = limit
  redis.call("HSET", semaphore.key, "limit", limit)

  local result = { admitted = false, replayed = false }
  if arrival and turns.has_come(semaphore, permit) then
    semaphore:leave_line(permit)
    semaphore:lease(permit, call.lease_ms, index)
    holders.note(semaphore, permit, weight, call.execution_id)
    result.admitted = true
    replay.remember(call.replay_id, result)
  elseif waits or arrival and unsure then
    index:put(semaphore:member(permit), clock.now_ms + Semaphore.ALIVE_MS)
    result.arrival, result.ask_again = arrival, unsure
  elseif semaphore:leave_line(permit) then
    index:remove(semaphore:member(permit))
  end
  semaphore:settle()
  return result
end)
