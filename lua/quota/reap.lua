#!lua flags=allow-oom
-- Drops a bounded number of expired members from a family's indexes.
--
-- Call keys  the family's index keys
-- Arguments  family
-- Result     whether more may be left
local calls = require("lib.calls")
local Index = require("lib.index")

return calls.each(function(call, ...)
  return Index.new(call.family, ...):reap(500)
end)
