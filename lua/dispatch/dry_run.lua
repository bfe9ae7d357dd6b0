#!lua flags=no-writes
-- Says what `admit.lua` would decide, and stores nothing. Keys and arguments are those of `admit.lua`.
--
-- Result  results (type, result, idempotency_key, reason?, duplicate_of?), replayed
local admission = require("dispatch.lib.admission")
local calls = require("core.calls")
local Execution = require("execution.lib.execution")
local Window = require("core.window")

return calls.each(function(call, key, ...)
  local execution = Execution.peek(call.execution_id, key, call.definition_id)
  local window_keys, results, pending, count = { ... }, {}, {}, 0
  for position, action in ipairs(call.actions) do
    local window = action.rate and Window.new(window_keys[position], action.rate)
    local outcome = pending[action.idempotency_key] and { result = "duplicate", reason = "the same action is pending" }
      or admission.refusal(action, window, call.queue, count)
      or admission.dropped(execution:would_lack_room(count + 1, #action.input + admission.RECORD_BYTES))
    if not outcome then
      outcome, pending[action.idempotency_key], count = { result = "would_queue" }, true, count + 1
    end
    outcome.type, outcome.idempotency_key = action.type, action.idempotency_key
    results[position] = outcome
  end
  return { results = results, replayed = false }
end)
