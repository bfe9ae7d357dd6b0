#!lua flags=allow-oom
-- Pauses an action, or overrides its volume limit. It replaces an earlier pause or override.
--
-- Shared keys  the tenant's execution keys
-- Arguments    kind (pause or override), action, change, rate? (an override's), duration?, detail?, replay_id?
-- Result       ends?, replayed
local calls = require("core.calls")
local changes = require("core.changes")
local clock = require("core.clock")
local controls = require("execution.lib.controls")
local gate = require("execution.lib.gate")
local replay = require("core.replay")

return calls.each(function(call)
  return replay.once(call.replay_id, function()
    local ends, change = call.duration and clock.now + call.duration, call.change
    local control = { since = clock.now, ends = ends, token = change.token, reason = change.reason, rate = call.rate }
    local replaced = controls.put(call.kind .. ":" .. call.action, control)
    -- Those that wait may be let through by a higher limit, or by a pause that now ends sooner.
    if call.kind == "override" or replaced and ends then
      gate.open(gate.read(call.action))
    end
    changes.log(change, call.detail)
    return { ends = ends, since = clock.now }
  end)
end)
