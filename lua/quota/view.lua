#!lua flags=no-writes
-- Reads one family's quota.
--
-- Call keys  the family's index keys
-- Arguments  family, quota (the default limit)
-- Result     limit, used, remaining
local calls = require("core.calls")
local Index = require("core.index")

return calls.each(function(call, ...)
  return Index.new(call.family, ...):usage(call.quota)
end)
