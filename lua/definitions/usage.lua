#!lua flags=no-writes
-- Counts what one scope holds, with one seek in each family however much that is.
--
-- Call keys  the indexes by name of dedup, ratelimit and concurrency
-- Arguments  scope
-- Result     dedup, ratelimit, concurrency
local calls = require("core.calls")

return calls.each(function(call, dedup, ratelimit, concurrency)
  local from, to = "[" .. call.scope .. " ", "(" .. call.scope .. "!"
  return {
    dedup = redis.call("ZLEXCOUNT", dedup, from, to),
    ratelimit = redis.call("ZLEXCOUNT", ratelimit, from, to),
    concurrency = redis.call("ZLEXCOUNT", concurrency, from, to),
  }
end)
