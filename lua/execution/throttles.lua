#!lua flags=no-writes
-- Reads one action's throttle.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the action's throttle window
-- Arguments    action, rate?
-- Result       used, throttled, sustained
local activity = require("execution.lib.activity")
local calls = require("core.calls")
local clock = require("core.clock")
local tenant = require("core.tenant")
local Window = require("core.window")

local SUSTAINED = 15 * 60e6

return calls.each(function(call, window_key)
  local throttled = activity.throttled_now(call.action)
  local since = tonumber(redis.call("HGET", tenant.totals, "throttled_since_us:" .. call.action)) or clock.now
  return {
    used = call.rate and Window.new(window_key, call.rate):used(clock.now) or 0,
    throttled = throttled,
    sustained = throttled > 0 and clock.now - since >= SUSTAINED,
  }
end)
