#!lua flags=no-writes
-- Finds the tenants that are due a look.
--
-- Call keys  the agenda
-- Result     tenants, now
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")

return calls.each(function(_, agenda)
  local tenants = redis.call("ZRANGE", agenda, "-inf", digits(clock.now), "BYSCORE", "LIMIT", 0, 1000)
  return { tenants = tenants, now = clock.now }
end)
