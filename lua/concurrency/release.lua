#!lua flags=allow-oom
-- Gives back a permit, or a place in the line, and wakes whoever is next.
--
-- Shared keys  the tenant's concurrency keys
-- Call keys    the semaphore's
-- Arguments    permit, only_waiting? (leave a permit alone), record?
-- Result       done, replayed
local calls = require("lib.calls")
local Index = require("lib.index")
local Replay = require("lib.replay")
local Semaphore = require("lib.semaphore")

local index = Index.new("concurrency", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])

return calls.each(function(call, ...)
  local semaphore = Semaphore.open(...)
  return replay:once(call.record, function()
    local released = not call.only_waiting and semaphore:holds(call.permit)
    if released then
      redis.call("ZREM", semaphore.permits, call.permit)
      -- A permit that was asked for with a `request_id` has its record's name.
      replay:remember(replay:recall(call.permit) and call.permit, { released = true })
    end
    if released or semaphore:leave_line(call.permit) then
      index:remove(semaphore:member(call.permit))
      semaphore:settle()
    end
    return { done = released }
  end)
end)
