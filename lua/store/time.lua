#!lua flags=no-writes
-- Tells Redis's time, the only clock that decides anything.
--
-- Result  microseconds since the epoch
local calls = require("lib.calls")
local clock = require("lib.clock")

return calls.each(function()
  return clock.now
end)
