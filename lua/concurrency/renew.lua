#!lua flags=allow-oom
-- Extends a permit's lease from now, unless it has lapsed.
--
-- Shared keys  the tenant's concurrency keys
-- Call keys    the semaphore's
-- Arguments    permit, lease_ms, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local Index = require("core.index")
local replay = require("core.replay")
local Semaphore = require("concurrency.lib.semaphore")

local index = Index.shared("concurrency")

return calls.each(function(call, ...)
  local semaphore = Semaphore.open(...)
  return replay.once(call.replay_id, function()
    local renewed = semaphore:has_permit(call.permit)
    if renewed then
      semaphore:lease(call.permit, call.lease_ms, index)
      semaphore:settle()
    end
    return { done = renewed }
  end)
end)
