#!lua flags=allow-oom
-- Puts a tenant on the agenda, before it is given work.
--
-- Call keys  the agenda, its registration times
-- Arguments  tenant
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")

return calls.each(function(call, agenda, registered)
  redis.call("ZADD", agenda, "LT", digits(clock.now), call.tenant)
  redis.call("HSET", registered, call.tenant, digits(clock.now))
end)
