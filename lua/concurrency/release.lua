#!lua flags=allow-oom
-- Gives back a permit, or a place in the line, and wakes whoever is next.
--
-- Shared keys  the tenant's concurrency keys
-- Call keys    the semaphore's
-- Arguments    permit, only_waiting? (leave a permit alone), change?, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local changes = require("core.changes")
local Index = require("core.index")
local replay = require("core.replay")
local Semaphore = require("concurrency.lib.semaphore")

local index = Index.shared("concurrency")

return calls.each(function(call, ...)
  local semaphore = Semaphore.open(...)
  return replay.once(call.replay_id, function()
    local released = not call.only_waiting and semaphore:has_permit(call.permit)
    if released then
      semaphore:take_back({ call.permit })
      changes.log(call.change, "permit " .. call.permit)
      -- If the acquire had a `request_id`, the permit's id is also the id of the acquire's retry record.
      -- Noting the release there keeps a late repeat of that acquire from taking a second permit.
      replay.remember(replay.recall(call.permit) and call.permit, { released = true })
    end
    if released or semaphore:leave_line(call.permit) then
      index:remove(semaphore:member(call.permit))
      semaphore:settle()
    end
    return { done = released }
  end)
end)
