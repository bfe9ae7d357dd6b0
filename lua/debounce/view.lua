#!lua flags=no-writes
-- Reads a key's open burst.
--
-- Call keys  the burst's
-- Result     nil, or count, item_count, bytes, first_at, due_at, uncollected
local Burst = require("debounce.lib.burst")
local calls = require("core.calls")
local clock = require("core.clock")

-- A caller that is held fires within milliseconds, and one that polls within about this.
local GRACE_US = 5e6

return calls.each(function(_, ...)
  local burst = Burst.read(Burst.keys_of(...))
  return burst and {
    count = burst.count,
    item_count = burst.items,
    bytes = burst.bytes,
    first_at = burst.first_at_us,
    due_at = burst.due_us,
    uncollected = clock.now > burst.due_us + GRACE_US,
  }
end)
