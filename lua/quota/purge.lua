#!lua flags=allow-oom
-- One step of deleting a definition. The replay record carries the running totals, so a repeat
-- carries on where the first attempt stopped, and a repeat of a finished call deletes nothing.
--
-- Call keys  the family's index keys, the replay keys, then the keys to delete
-- Arguments  family, deleted (the totals so far, by family), last, record?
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
  for _, key in ipairs({ ... }) do
    progress.deleted[call.family] = progress.deleted[call.family] + redis.call("UNLINK", key)
    index:remove(Index.member(key))
  end
  progress.finished, progress.replayed = call.last, false
  replay:remember(call.record, progress)
  return progress
end)
