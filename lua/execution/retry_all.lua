#!lua
-- Retries some of the activities of a bulk call. `lib/bulk.lua` has the keys, arguments and result.
-- The call also has `timeout` and `queue`. An item may have `last_started`, an activity's id.
local bulk = require("execution.lib.bulk")
local idempotency = require("execution.lib.idempotency")
local recover = require("execution.lib.recover")
local tenant = require("core.tenant")

--- Whether another activity with its key has started since the replica looked.
---@param state Activity
---@param last_started string|nil
---@return boolean|nil
local function is_overtaken(state, last_started)
  local other = state.dispatched and idempotency.original("started", state.dispatched.idempotency_key)
  return other and other.activity_id ~= state.activity_id and other.activity_id ~= last_started
    and redis.call("HEXISTS", tenant.summaries, other.execution_id) == 1
end

return bulk(function(execution, state, item, call)
  local why_not = state.updated_at > call.began and "status" or recover.why_not_retry(state, call.queue)
    or is_overtaken(state, item.last_started) and "superseded"
  if why_not then
    return why_not
  end
  recover.retry(execution, state, call.timeout)
  return "changed"
end)
