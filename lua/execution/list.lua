#!lua flags=no-writes
-- Reads a stretch of the executions that have one status, newest first.
--
-- Shared keys  the tenant's execution keys
-- Arguments    status, count, before? (a position), definition_id?
-- Result       executions (each with position, execution_id and its summary as JSON), next? (a position), now
--
-- `before` and `next` are percent-encoded. An execution that is damaged has an empty summary.
local calls = require("core.calls")
local clock = require("core.clock")
local is_utf8 = require("core.is_utf8")
local percent = require("core.percent")
local tenant = require("core.tenant")

local SCANNED_AT_ONCE = 1000

return calls.each(function(call)
  local prefix = call.status .. " "
  local scanned = call.definition_id and SCANNED_AT_ONCE or call.count
  local before = "(" .. prefix .. percent.decode(call.before or "~")
  local members = redis.call("ZRANGE", tenant.by_status, before, "[" .. prefix, "BYLEX", "REV", "LIMIT", 0, scanned)
  local executions = {}
  for seen, member in ipairs(members) do
    local position = member:sub(#prefix + 1)
    local definition_id, id = position:match("^%d+ (%S+) (.*)$")
    if not (id and is_utf8(position)) then
      executions[#executions + 1] = { position = percent.encode(position), execution_id = "", summary = "" }
    elseif (call.definition_id or definition_id) == definition_id then
      local summary = redis.call("HGET", tenant.summaries, id)
      summary = summary and (is_utf8(summary) and summary or "")
      executions[#executions + 1] = summary and { position = position, execution_id = id, summary = summary } or nil
    end
    if #executions == call.count or seen == scanned then
      return { executions = executions, next = percent.encode(position), now = clock.now }
    end
  end
  return { executions = executions, now = clock.now }
end)
