#!lua flags=no-writes
-- Finds the tenants that are due a look.
--
-- Call keys  the agenda
-- Result     tenants, now
local calls = require("core.calls")
local clock = require("core.clock")
local tenants = require("agenda.lib.tenants")

return calls.each(function(_, agenda)
  return { tenants = tenants.due(agenda), now = clock.now }
end)
