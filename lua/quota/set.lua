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
  local recalled = replay.recall(call.replay_id)
  local quotas = recalled or {}
  for position, asked in ipairs(call.families) do
    local index = Index.new(asked.family, unpack(keys, 3 * position - 2, 3 * position))
    if asked.limit and not recalled then
      redis.call("HSET", index.quota, asked.family .. "_limit", digits(asked.limit))
      quota_expiry(index.quota)
    end
    -- The record of a replica that knows fewer families lacks the others.
    quotas[asked.family] = quotas[asked.family] or index:usage(asked.quota)
  end
  replay.remember(not recalled and call.replay_id, quotas)
  quotas.replayed = recalled ~= nil
  return quotas
end)
