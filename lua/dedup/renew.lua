#!lua flags=allow-oom
-- Extends a claim's lease from now.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    lease_ms, if_owner?, record?
-- Result       done, replayed
local calls = require("lib.calls")
local clock = require("lib.clock")
local entry = require("lib.entry")
local Index = require("lib.index")
local lease = require("lib.lease")
local Replay = require("lib.replay")

local index = Index.new("dedup", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])

return calls.each(function(call, key)
  return replay:once(call.record, function()
    local found = lease.owned(key, call.if_owner)
    if not (found and found.period_ms) then
      return { done = false }
    end
    entry.expire(key, clock.now_ms + call.lease_ms, index)
    return { done = true }
  end)
end)
