#!lua flags=no-writes
-- Reads an entry.
--
-- Call keys  the entry
-- Result     entry?, now
local calls = require("core.calls")
local clock = require("core.clock")
local entry = require("dedup.lib.entry")

return calls.each(function(_, key)
  return { entry = entry.read(key), now = clock.now }
end)
