#!lua flags=allow-oom
-- Cancels an activity that is waiting, and wakes its held caller.
--
-- Shared keys  the ledger
-- Call keys    the execution
-- Arguments    execution_id, activity_id, topic, actions?, definition_id?, record?
-- Result       the activity, with replayed
local activity = require("lib.activity")
local calls = require("lib.calls")
local change = require("lib.change_activity")
local permitted = require("lib.permitted")
local signal = require("lib.signal")

return change(function(execution, state, call)
  permitted(state, call.actions)
  if state.status ~= "queued" and state.status ~= "throttled" then
    calls.refuse("conflict", "The activity is `" .. state.status .. "`. Only one that is queued or throttled "
      .. "can be cancelled.")
  end
  activity.finish(execution, state, "cancelled", "cancelled")
  signal(call.topic)
end)
