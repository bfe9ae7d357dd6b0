local Execution = require("execution.lib.execution")
local follow_up = require("execution.lib.follow_up")
local replay = require("core.replay")

--- Runs a script that changes one activity at a caller's request, once for each `request_id`.
---@param change fun(execution: Execution, state: Activity, call: table)
---@return table
return function(change)
  return follow_up.each(function(call, key)
    local execution = Execution.open(call.execution_id, key, call.definition_id)
    local state = execution:need_activity(call.activity_id)
    local after = state.after
    local result = replay.once(call.replay_id, function()
      change(execution, state, call)
      -- `after` can be long and never changes, so it is left out of the retry record.
      state.after = nil
      return state
    end)
    result.after = after
    return result
  end)
end
