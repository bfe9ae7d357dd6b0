#!lua flags=allow-oom
-- Deletes an entry, even a damaged one, and gives its quota back.
--
-- Shared keys  the tenant's dedup keys
-- Call keys    the entry
-- Arguments    if_owner?, change?, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local changes = require("core.changes")
local Index = require("core.index")
local replay = require("core.replay")

local index = Index.shared("dedup")

return calls.each(function(call, key)
  return replay.once(call.replay_id, function()
    -- A key of the wrong type has no owner to compare, so only a call without `if_owner` gets past it.
    local owner = (call.if_owner and redis.call or redis.pcall)("HGET", key, "execution_id")
    if not owner or (call.if_owner or owner) ~= owner then
      return { done = false }
    end
    index:remove(Index.member(key))
    redis.call("UNLINK", key)
    changes.log(call.change)
    return { done = true }
  end)
end)
