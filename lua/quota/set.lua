#!lua flags=allow-oom
-- Overrides a tenant's limits, and reads all of its quotas.
--
-- Call keys  the replay keys, then each family's index keys
-- Arguments  families (each with family, quota and limit?), record?
-- Result     a quota under each family's name, replayed
local calls = require("lib.calls")
local digits = require("lib.digits")
local Index = require("lib.index")
local quota_expiry = require("lib.quota_expiry")
local Replay = require("lib.replay")

return calls.each(function(call, results, results_by_expiry, ...)
  local keys = { ... }
  return Replay.new(results, results_by_expiry):once(call.record, function()
    local quotas = {}
    for position, asked in ipairs(call.families) do
      local index = Index.new(asked.family, unpack(keys, 3 * position - 2, 3 * position))
      if asked.limit then
        redis.call("HSET", index.quota, asked.family .. "_limit", digits(asked.limit))
        quota_expiry(index.quota)
      end
      quotas[asked.family] = index:usage(asked.quota)
    end
    return quotas
  end)
end)
