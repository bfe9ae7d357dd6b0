#!lua flags=no-writes
-- Reads a stretch of the log of changes, newest first.
--
-- Call keys  the log
-- Arguments  count, before? (an entry's id)
-- Result     for each entry, its id and its JSON
local calls = require("core.calls")
local is_utf8 = require("core.is_utf8")

return calls.each(function(call, log)
  local entries = redis.call("XREVRANGE", log, call.before and "(" .. call.before or "+", "-", "COUNT", call.count)
  for _, entry in ipairs(entries) do
    entry[2] = is_utf8(entry[2][2]) and entry[2][2] or ""
  end
  return entries
end)
