#!lua flags=allow-oom
-- One step of deleting a definition. The replay record carries the running totals, so a repeat
-- carries on where the first attempt stopped, and a repeat of a finished call deletes nothing.
--
-- Call keys  the family's index keys, the replay keys, then as many keys for each member, its main one first
-- Arguments  family, members, deleted (the totals so far, by family), last, record?
-- Result     deleted, finished, replayed
local calls = require("lib.calls")
local Index = require("lib.index")
local Replay = require("lib.replay")

return calls.each(function(call, quota_key, by_expiry, by_name, results, results_by_expiry, ...)
  local index = Index.new(call.family, quota_key, by_expiry, by_name)
  local replay = Replay.new(results, results_by_expiry)
  local progress = replay:recall(call.record) or { deleted = call.deleted }
  if progress.finished then
    progress.replayed = true
    return progress
  end
  local keys = { ... }
  for position, member in ipairs(call.members) do
    local each = #keys / #call.members
    local first = (position - 1) * each + 1
    progress.deleted[call.family] = progress.deleted[call.family] + redis.call("EXISTS", keys[first])
    redis.call("UNLINK", unpack(keys, first, position * each))
    index:remove(member)
  end
  progress.finished, progress.replayed = call.last, false
  replay:remember(call.record, progress)
  return progress
end)
