#!lua flags=allow-oom
-- Causes one hash event and one generic event, to find out whether keyspace notifications arrive.
--
-- Call keys  this replica's probe
-- Result     how many probes in a row; it starts again after a flush, which sends no events
local calls = require("core.calls")

return calls.each(function(_, key)
  local count = redis.call("HINCRBY", key, "probes", 1)
  redis.call("PEXPIRE", key, 3000)
  return count
end)
