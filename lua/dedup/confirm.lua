#!lua flags=allow-oom
-- Turns a leased claim into a full one.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    if_owner?, record?
-- Result       done, replayed
local calls = require("lib.calls")
local clock = require("lib.clock")
local Index = require("lib.index")
local lease = require("lib.lease")
local Replay = require("lib.replay")

local index = Index.new("dedup", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])

return calls.each(function(call, key)
  return replay:once(call.record, function()
    local found = lease.owned(key, call.if_owner)
    if found then
      lease.confirm(key, found, index, clock.now_ms - 1)
    end
    return { done = found ~= nil }
  end)
end)
