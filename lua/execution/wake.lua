#!lua flags=allow-oom
-- Goes on making ready the activities of an action whose gate has opened.
--
-- Shared keys  the tenant's execution keys
local calls = require("core.calls")
local gate = require("execution.lib.gate")
local tenant = require("core.tenant")

return calls.each(function()
  local action = redis.call("HKEYS", tenant.waking)[1]
  if action then
    gate.wake(action, redis.call("HGET", tenant.waking, action))
  end
end)
