#!lua flags=no-writes
-- Reads an execution as it is stored, without the inputs of its actions.
--
-- Shared keys  the ledger
-- Call keys    the execution
-- Arguments    execution_id
-- Result       nil, or summary and activities, as JSON
local calls = require("lib.calls")
local ledger = require("lib.ledger")

return calls.each(function(call, key)
  local summary, activities = redis.call("HGET", ledger.summaries, call.execution_id), {}
  for _, field in ipairs(redis.call("HKEYS", key)) do
    if field:find("^activity:") then
      activities[#activities + 1] = redis.call("HGET", key, field)
    end
  end
  return summary and activities[1] and { summary = summary, activities = activities } or nil
end)
