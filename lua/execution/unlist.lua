#!lua flags=allow-oom
-- Takes an activity that cannot be read out of the tenant's sets, so that it holds up no other.
--
-- Shared keys  the tenant's execution keys
-- Arguments    reference
local activity = require("execution.lib.activity")
local calls = require("core.calls")

return calls.each(function(call)
  activity.unlist(call.reference)
end)
