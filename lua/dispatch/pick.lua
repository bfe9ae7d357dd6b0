#!lua flags=allow-oom
-- Offers a worker the activity that has been ready longest. It is hidden from other workers for a
-- moment, and comes back by itself if this one never starts it.
--
-- Call keys  the tenant's ready set
-- Result     nil, or reference and more (whether another is ready)
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")

local HIDDEN = 3e6

return calls.each(function(_, ready)
  local due = redis.call("ZRANGE", ready, "-inf", digits(clock.now), "BYSCORE", "LIMIT", 0, 2)
  if due[1] then
    redis.call("ZADD", ready, digits(clock.now + HIDDEN), due[1])
    return { reference = due[1], more = due[2] ~= nil }
  end
end)
