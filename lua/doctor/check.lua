#!lua flags=no-writes
-- Checks a family's counter, and some members against their real keys.
--
-- Call keys  the family's index keys, then each member's keys, its main one first
-- Arguments  family, members (percent-encoded), key_counts (one for each member)
-- Result     counter? (stored, live), members (each a kind of drift and the member)
local calls = require("core.calls")
local drift = require("doctor.lib.drift")
local Index = require("core.index")

return calls.each(function(call, quota_key, by_expiry, by_name, ...)
  return drift.find(Index.new(call.family, quota_key, by_expiry, by_name), call, { ... })
end)
