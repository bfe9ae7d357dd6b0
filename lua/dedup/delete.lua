#!lua flags=allow-oom
-- Deletes an entry, and gives its quota back.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    if_owner?, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local entry = require("dedup.lib.entry")
local Index = require("core.index")
local replay = require("core.replay")

local index = Index.shared("dedup")

return calls.each(function(call, key)
  return replay.once(call.replay_id, function()
    if not entry.owned(key, call.if_owner) then
      return { done = false }
    end
    redis.call("DEL", key)
    index:remove(Index.member(key))
    return { done = true }
  end)
end)
