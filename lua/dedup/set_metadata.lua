#!lua
-- Sets an entry's metadata, which confirms a leased claim. The HSET's keyspace notification wakes the waiters.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    metadata, if_owner?, record?
-- Result       done, replayed
local calls = require("lib.calls")
local clock = require("lib.clock")
local Index = require("lib.index")
local lease = require("lib.lease")
local Replay = require("lib.replay")

-- Even a claim that was renewed past its period stays until its waiters have the metadata.
local HAND_OFF_MS = 1000

local index = Index.new("dedup", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])

return calls.each(function(call, key)
  return replay:once(call.record, function()
    local found = lease.owned(key, call.if_owner)
    if not found then
      return { done = false }
    end
    redis.call("HSET", key, "metadata", call.metadata)
    lease.confirm(key, found, index, clock.now_ms + HAND_OFF_MS)
    return { done = true }
  end)
end)
