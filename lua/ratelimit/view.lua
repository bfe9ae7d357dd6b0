#!lua flags=no-writes
-- Reads a limiter, and spends nothing.
--
-- Call keys  the limiter
-- Result     nil, or limit, every, tolerance, remaining, retry_after
local calls = require("lib.calls")
local clock = require("lib.clock")
local gcra = require("lib.gcra")
local limiter = require("lib.limiter")

return calls.each(function(_, key)
  local state = limiter.read(key)
  return state and {
    limit = state.limit,
    every = state.every,
    tolerance = state.tolerance,
    remaining = gcra.remaining(state, clock.now),
    retry_after = gcra.next_slot(state, clock.now) - clock.now,
  }
end)
