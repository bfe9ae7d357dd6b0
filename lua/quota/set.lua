#!lua flags=allow-oom
-- Overrides a tenant's limits.
--
-- Call keys  the quota hash, the replay keys
-- Arguments  limits (by family), record?
-- Result     done, replayed
local calls = require("lib.calls")
local digits = require("lib.digits")
local quota_expiry = require("lib.quota_expiry")
local Replay = require("lib.replay")

return calls.each(function(call, quota_key, ...)
  return Replay.new(...):once(call.record, function()
    for family, limit in pairs(call.limits) do
      redis.call("HSET", quota_key, family .. "_limit", digits(limit))
    end
    quota_expiry(quota_key)
    return { done = true }
  end)
end)
