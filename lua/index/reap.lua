#!lua flags=allow-oom
-- Drops a bounded number of expired members from a family's indexes.
--
-- Call keys  the family's index keys
-- Arguments  family
-- Result     whether more may be left
local calls = require("core.calls")
local Index = require("core.index")

return calls.each(function(call, ...)
  local index = Index.new(call.family, ...)
  local any = index:has_expired()
  if any then
    -- Saving the counter reaps as many as a script may.
    index:touch()
  end
  return any
end)
