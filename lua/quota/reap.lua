#!lua flags=allow-oom
-- Drops a bounded number of expired members from a family's indexes.
--
-- Call keys  the family's index keys
-- Arguments  family
-- Result     whether more may be left
local calls = require("lib.calls")
local Index = require("lib.index")

-- Saving the counter then reaps some more.
local REAPED_AT_ONCE = 100

return calls.each(function(call, ...)
  local index = Index.new(call.family, ...)
  local reaped = index:reap(REAPED_AT_ONCE)
  if reaped > 0 then
    index:touch()
  end
  return reaped == REAPED_AT_ONCE
end)
