#!lua flags=allow-oom
-- Marks an unmarked Redis with this release's format version.
--
-- Call keys  weir:format
-- Arguments  version
-- Result     the version that is stored
local calls = require("core.calls")

return calls.each(function(call, key)
  return redis.call("SET", key, call.version, "NX", "GET") or call.version
end)
