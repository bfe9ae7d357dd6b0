#!lua flags=no-writes
-- Reads what holds back one action.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the action's throttle window
-- Arguments    action, rate?
-- Result       rate_limit?, used, throttled, sustained, paused, overridden, waiting_on?, retry_after?
local activity = require("execution.lib.activity")
local calls = require("core.calls")
local clock = require("core.clock")
local controls = require("execution.lib.controls")
local gate = require("execution.lib.gate")
local tenant = require("core.tenant")
local Window = require("core.window")

local SUSTAINED = 15 * 60e6

return calls.each(function(call, window_key)
  local throttled = activity.throttled_now(call.action)
  local since = tonumber(redis.call("HGET", tenant.totals, "throttled_since_us:" .. call.action)) or clock.now
  local its_gate, paused_until, override = gate.read(call.action), controls.of(call.action)
  local rate, is_held = override or call.rate, (its_gate.retry_after or 0) > clock.now
  return {
    rate_limit = rate and rate.text,
    used = rate and Window.new(window_key, rate):used(clock.now) or 0,
    paused = paused_until ~= nil,
    overridden = override ~= nil,
    waiting_on = (throttled > 0 or is_held) and its_gate.away or nil,
    retry_after = is_held and its_gate.retry_after - clock.now or nil,
    throttled = throttled,
    sustained = throttled > 0 and clock.now - since >= SUSTAINED,
  }
end)
