#!lua flags=allow-oom
-- Extends a claim's lease from now.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    lease_ms, if_owner?, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local clock = require("core.clock")
local entry = require("dedup.lib.entry")
local Index = require("core.index")
local lease = require("dedup.lib.lease")
local replay = require("core.replay")

local index = Index.shared("dedup")

return calls.each(function(call, key)
  return replay.once(call.replay_id, function()
    local found = lease.owned(key, call.if_owner)
    if not (found and found.period_ms) then
      return { done = false }
    end
    entry.expire(key, clock.now_ms + call.lease_ms, index)
    return { done = true }
  end)
end)
