#!lua flags=no-writes
-- Reads an execution as it is stored, without the inputs of its actions.
--
-- Shared keys  the tenant's execution keys
-- Call keys    the execution
-- Arguments    execution_id, fields? (those left from the step before)
-- Result       nil, or summary and activities, as JSON, and the fields that are left for another step
local calls = require("core.calls")
local stored = require("execution.lib.stored")
local tenant = require("core.tenant")

local BYTES_AT_ONCE = 512 * 1024

return calls.each(function(call, key)
  local summary = redis.call("HGET", tenant.summaries, call.execution_id)
  if summary and not stored.summary(summary) then
    calls.damaged(tenant.summaries, stored.BAD_SUMMARY, call.execution_id)
  end
  local activities, left, bytes = {}, {}, 0
  for _, field in ipairs(call.fields or redis.call("HKEYS", key)) do
    if field:find("^activity:") and bytes > BYTES_AT_ONCE then
      left[#left + 1] = field
    elseif field:find("^activity:") then
      local activity = redis.call("HGET", key, field) or nil
      activities[#activities + 1], bytes = activity, bytes + #(activity or "")
    end
  end
  return summary and activities[1] and { summary = summary, activities = activities, left = left } or nil
end)
