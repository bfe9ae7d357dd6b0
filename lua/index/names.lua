#!lua flags=no-writes
-- Reads a stretch of a family's index by name.
--
-- Call keys  the index by name
-- Arguments  from and to (both included), count
-- Result     members
local calls = require("core.calls")

return calls.each(function(call, by_name)
  return redis.call("ZRANGE", by_name, "[" .. call.from, "[" .. call.to, "BYLEX", "LIMIT", 0, call.count)
end)
