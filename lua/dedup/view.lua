#!lua flags=no-writes
-- Reads an entry.
--
-- Call keys  the entry
-- Result     entry?, now
local calls = require("lib.calls")
local clock = require("lib.clock")
local entry = require("lib.entry")

return calls.each(function(_, key)
  return { entry = entry.read(key), now = clock.now }
end)
