#!lua flags=allow-oom
-- Overrides a tenant's limits, and reads all of its quotas.
--
-- Shared keys  the tenant's retry records
-- Call keys    each family's index keys
-- Arguments    families (each with family, quota and limit?), replay_id?
-- Result       a quota under each family's name, replayed
local calls = require("core.calls")
local digits = require("core.digits")
local Index = require("core.index")
local quota_expiry = require("core.quota_expiry")
local replay = require("core.replay")

return calls.each(function(call, ...)
  local keys = { ... }
  return replay.once(call.replay_id, function()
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
