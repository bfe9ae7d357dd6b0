#!lua flags=no-writes
-- Reads a stretch of the executions that have one status, newest first.
--
-- Shared keys  the tenant's execution keys
-- Arguments    status, count, before? (a position), definition_id?
-- Result       executions (each with position, execution_id and its summary as JSON), next? (a position), now
local calls = require("core.calls")
local clock = require("core.clock")
local tenant = require("core.tenant")

local SCANNED_AT_ONCE = 1000

return calls.each(function(call)
  local prefix = call.status .. " "
  local scanned = call.definition_id and SCANNED_AT_ONCE or call.count
  local members = redis.call("ZRANGE", tenant.by_status, "(" .. prefix .. (call.before or "~"), "[" .. prefix,
    "BYLEX", "REV", "LIMIT", 0, scanned)
  local executions = {}
  for seen, member in ipairs(members) do
    local position, definition_id, id = member:match("^%S+ (%d+ (%S+) (.*))$")
    if (call.definition_id or definition_id) == definition_id then
      local summary = redis.call("HGET", tenant.summaries, id)
      executions[#executions + 1] = summary and { position = position, execution_id = id, summary = summary } or nil
    end
    if #executions == call.count or seen == scanned then
      return { executions = executions, next = position, now = clock.now }
    end
  end
  return { executions = executions, now = clock.now }
end)
