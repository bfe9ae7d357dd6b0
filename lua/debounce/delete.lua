#!lua flags=allow-oom
-- Drops a key's open burst and its items. Its last caller is told not to fire.
--
-- Shared keys  the tenant's debounce keys
-- Call keys    the burst's
-- Arguments    change?, replay_id?
-- Result       done, replayed
local Burst = require("debounce.lib.burst")
local calls = require("core.calls")
local changes = require("core.changes")
local Index = require("core.index")
local replay = require("core.replay")

local index = Index.shared("debounce")

return calls.each(function(call, ...)
  local keys = Burst.keys_of(...)
  return replay.once(call.replay_id, function()
    local done = Burst.delete(keys, index)
    changes.log(done and call.change)
    return { done = done }
  end)
end)
