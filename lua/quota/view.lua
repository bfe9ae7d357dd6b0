#!lua flags=no-writes
-- Reads one family's quota.
--
-- Call keys  the family's index keys
-- Arguments  family, quota (the default limit)
-- Result     limit, used, remaining
local calls = require("lib.calls")
local Index = require("lib.index")

return calls.each(function(call, ...)
  local index = Index.new(call.family, ...)
  local limit, used = index:limit(call.quota), index:used()
  return { limit = limit, used = used, remaining = math.max(limit - used, 0) }
end)
