#!lua flags=no-writes
-- Reads a stretch of a family's index by name.
--
-- Call keys  the index by name
-- Arguments  from and to (both included), count
-- Result     members. These and `from` are percent-encoded
local calls = require("core.calls")
local percent = require("core.percent")

return calls.each(function(call, by_name)
  local from = percent.decode(call.from)
  local members = redis.call("ZRANGE", by_name, "[" .. from, "[" .. call.to, "BYLEX", "LIMIT", 0, call.count)
  for position, member in ipairs(members) do
    members[position] = percent.encode(member)
  end
  return members
end)
