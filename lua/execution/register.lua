#!lua flags=allow-oom
-- Puts a tenant on the agenda, before it is given work.
--
-- Call keys  the agenda, its registration times
-- Arguments  tenant
local calls = require("lib.calls")
local clock = require("lib.clock")
local digits = require("lib.digits")

return calls.each(function(call, agenda, registered)
  redis.call("ZADD", agenda, "LT", digits(clock.now), call.tenant)
  redis.call("HSET", registered, call.tenant, digits(clock.now))
end)
