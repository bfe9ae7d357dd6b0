#!lua flags=no-writes
-- Says how long ago an activity was first throttled.
--
-- Call keys  the execution
-- Arguments  activity_id
-- Result     microseconds
local calls = require("core.calls")
local clock = require("core.clock")
local stored = require("execution.lib.stored")

return calls.each(function(call, key)
  local state = stored.activity(redis.call("HGET", key, "activity:" .. call.activity_id) or "")
  return state and state.throttle and math.max(clock.now - state.throttle.started_at, 0) or 0
end)
