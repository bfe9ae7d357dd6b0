#!lua flags=no-writes
-- Reads how far pauses have moved a limiter's slots, for a replica's held callers to set their timers by.
--
-- Call keys  the limiter
-- Result     shift?, now
local calls = require("core.calls")
local clock = require("core.clock")

return calls.each(function(_, key)
  return { shift = tonumber(redis.call("HGET", key, "shift_us")), now = clock.now }
end)
