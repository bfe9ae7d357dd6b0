#!lua flags=allow-oom
-- Deletes an entry, and gives its quota back.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    if_owner?, record?
-- Result       done, replayed
local calls = require("lib.calls")
local entry = require("lib.entry")
local Index = require("lib.index")
local Replay = require("lib.replay")

local index = Index.new("dedup", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])

return calls.each(function(call, key)
  return replay:once(call.record, function()
    if not entry.owned(key, call.if_owner) then
      return { done = false }
    end
    redis.call("DEL", key)
    index:remove(Index.member(key))
    return { done = true }
  end)
end)
