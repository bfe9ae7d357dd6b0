#!lua flags=allow-oom
-- After a look at a tenant, says when the next is due, or takes the tenant off the agenda.
--
-- In a cluster the agenda and the tenant lie in different slots, so a replica first registers the tenant,
-- and then gives it work in a second step. A look between the two steps finds nothing. So for a while
-- after each registration the tenant stays on the agenda, whatever the look found.
--
-- Call keys  the agenda, its registration times
-- Arguments  tenant, looked_at, next_in?
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")

local GRACE = 10e6
local SECOND_LOOK = 1e6

return calls.each(function(call, agenda, registered)
  local next_in = call.next_in
  if call.looked_at < (tonumber(redis.call("HGET", registered, call.tenant)) or 0) + GRACE then
    next_in = math.min(next_in or SECOND_LOOK, SECOND_LOOK)
  end
  if next_in then
    redis.call("ZADD", agenda, digits(clock.now + next_in), call.tenant)
  else
    redis.call("ZREM", agenda, call.tenant)
    redis.call("HDEL", registered, call.tenant)
  end
end)
