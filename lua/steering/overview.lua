#!lua flags=no-writes
-- Finds a tenant's pauses and overrides, and the actions that have throttled activities.
--
-- Shared keys  the tenant's execution keys
-- Result       controls (each with its kind and action), throttled (actions)
local calls = require("core.calls")
local controls = require("execution.lib.controls")
local tenant = require("core.tenant")

local MOST_ACTIONS = 200

return calls.each(function()
  local result, from = { controls = {}, throttled = {} }, "-"
  for field, control in pairs((controls.all())) do
    control.kind, control.action = field:match("^(%a+):(.*)$")
    control.rate_limit, control.rate = control.rate and control.rate.text, nil
    table.insert(result.controls, control)
  end
  while #result.throttled < MOST_ACTIONS do
    local reference = redis.call("ZRANGE", tenant.throttled, from, "+", "BYLEX", "LIMIT", 0, 1)[1]
    if not reference then
      break
    end
    local action = reference:match("^[^\t]*")
    table.insert(result.throttled, action)
    -- A line feed sorts just after the tab, and so after every reference of this action.
    from = "(" .. action .. "\n"
  end
  return result
end)
