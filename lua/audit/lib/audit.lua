-- The audit log. An event is stored by the same script as the change that it tells of.
local clock = require("core.clock")
local digits = require("core.digits")
local follow_up = require("execution.lib.follow_up")
local tenant = require("core.tenant")
local to_json = require("core.to_json")

local KEPT_EVENTS = 10000
local KEPT_SECONDS = 90 * 86400

local audit = {}

--- Runs and refusals have a stream each, so that duplicates never push out the evidence.
---@param event table  with `result`; its `time` is set here
function audit.write(event)
  -- One rising sequence across both streams lets a reader merge them, and page by time.
  event.time = math.max(clock.now, (tonumber(redis.call("GET", tenant.audit_last)) or 0) + 1)
  redis.call("SET", tenant.audit_last, digits(event.time), "EX", KEPT_SECONDS)

  local stream = (event.result == "ok" or event.result == "error") and tenant.audit_runs or tenant.audit_refusals
  local id = digits(math.floor(event.time / 1000)) .. "-" .. digits(event.time % 1000)
  redis.call("XADD", stream, "MAXLEN", KEPT_EVENTS, id, "event", to_json(event))
  redis.call("EXPIRE", stream, KEPT_SECONDS)
  follow_up.events[#follow_up.events + 1] = event
end

return audit
