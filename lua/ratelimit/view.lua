#!lua flags=no-writes
-- Reads a limiter, and spends nothing.
--
-- Call keys  the limiter, its window
-- Result     nil, or limit, every, tolerance, remaining, retry_after, per?, time_zone?, resets_at?,
--            paused_until?, overridden?, overridden_until?
local calls = require("core.calls")
local clock = require("core.clock")
local limiter = require("ratelimit.lib.limiter")
local override = require("ratelimit.lib.override")

return calls.each(function(_, key, window_key)
  local state = limiter.read(key, window_key)
  return state and {
    limit = state.limit,
    every = state.every or state.ends - state.opens,
    tolerance = state.tolerance or "calendar",
    per = state.calendar and state.calendar:match("^%S+"),
    time_zone = state.calendar and state.calendar:match("%S+$"),
    resets_at = state.ends,
    remaining = limiter.remaining(state),
    retry_after = limiter.next_slot(state, 1) - clock.now,
    paused_until = state.paused_until > clock.now and state.paused_until or nil,
    overridden = state.override and true,
    overridden_until = state.override and state.override.ends < override.NEVER and state.override.ends or nil,
  }
end)
