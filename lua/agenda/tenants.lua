#!lua flags=no-writes
-- Lists the tenants that have something pending, up to a thousand.
--
-- Call keys  the agenda
-- Result     tenants
local calls = require("core.calls")
local tenants = require("agenda.lib.tenants")

return calls.each(function(_, agenda)
  return (tenants.due(agenda, "+inf"))
end)
