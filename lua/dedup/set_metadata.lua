#!lua
-- Sets an entry's metadata, which confirms a leased claim. The HSET's keyspace notification wakes the waiters.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    metadata, if_owner?, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local clock = require("core.clock")
local Index = require("core.index")
local lease = require("dedup.lib.lease")
local replay = require("core.replay")

-- Even a claim that was renewed past its period stays until its waiters have the metadata.
local HAND_OFF_MS = 1000

local index = Index.shared("dedup")

return calls.each(function(call, key)
  return replay.once(call.replay_id, function()
    local found = lease.owned(key, call.if_owner)
    if not found then
      return { done = false }
    end
    lease.confirm(key, found, index, clock.now_ms + HAND_OFF_MS)
    redis.call("HSET", key, "metadata", call.metadata)
    return { done = true }
  end)
end)
