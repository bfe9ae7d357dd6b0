#!lua flags=allow-oom
-- Extends a permit's lease from now, unless it has lapsed. A renewal is never replayed.
--
-- Shared keys  the tenant's concurrency keys
-- Call keys    the semaphore's
-- Arguments    permit, lease_ms
-- Result       whether it is held now
local calls = require("core.calls")
local Index = require("core.index")
local Semaphore = require("concurrency.lib.semaphore")

local index = Index.shared("concurrency")

return calls.each(function(call, key, ...)
  local semaphore = Semaphore.open(key, ...)
  if not semaphore:has_permit(call.permit) then
    calls.check(key)
    return false
  end
  semaphore:lease(call.permit, call.lease_ms, index)
  semaphore:settle()
  return true
end)
