local Execution = require("lib.execution")
local ledger = require("lib.ledger")
local Replay = require("lib.replay")

--- Runs a script that changes one activity at a caller's request, once for each `request_id`.
---@param change fun(execution: Execution, state: Activity, call: table)
---@return table
return function(change)
  local replay = Replay.new(ledger.results, ledger.results_by_expiry)
  return ledger.each(function(call, key)
    local execution = Execution.open(call.execution_id, key, call.definition_id)
    local state = execution:need_activity(call.activity_id)
    local after = state.after
    local result = replay:once(call.record, function()
      change(execution, state, call)
      -- It can be long and never changes, so the record does without it.
      state.after = nil
      return state
    end)
    result.after = after
    return result
  end)
end
