#!lua
-- Sets an entry's metadata. The HSET's keyspace notification wakes the waiters.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    metadata, if_owner?, record?
-- Result       done, replayed
local calls = require("lib.calls")
local entry = require("lib.entry")
local Replay = require("lib.replay")

local replay = Replay.new(KEYS[4], KEYS[5])

return calls.each(function(call, key)
  return replay:once(call.record, function()
    if not entry.owned(key, call.if_owner) then
      return { done = false }
    end
    redis.call("HSET", key, "metadata", call.metadata)
    return { done = true }
  end)
end)
