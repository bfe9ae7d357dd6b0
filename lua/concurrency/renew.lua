#!lua flags=allow-oom
-- Extends a permit's lease from now, unless it has lapsed.
--
-- Shared keys  the tenant's concurrency keys
-- Call keys    the semaphore's
-- Arguments    permit, lease_ms, record?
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
    local held = semaphore:holds(call.permit)
    if held then
      semaphore:lease(call.permit, call.lease_ms, index)
      semaphore:settle()
    end
    return { done = held }
  end)
end)
