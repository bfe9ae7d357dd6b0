-- The log of changes: who steered what, and why. An entry is stored by the same script as its change.
local clock = require("core.clock")
local tenant = require("core.tenant")
local to_json = require("core.to_json")

local KEPT_CHANGES = 10000
local KEPT_SECONDS = 90 * 86400

local changes = {}

---@class Change  as `src/changes.rs` makes it
---@field operation string
---@field target string
---@field token string|nil
---@field reason string|nil
---@field detail string|nil

--- A damaged log must not stop a change, which may be the kill switch.
---@param change Change|nil  nil for a call that is not logged
---@param detail string|nil  what was set, or how much changed
function changes.log(change, detail)
  if change then
    change.time, change.detail = clock.now, detail or change.detail
    redis.pcall("XADD", tenant.changes, "MAXLEN", KEPT_CHANGES, "*", "change", to_json(change))
    redis.call("EXPIRE", tenant.changes, KEPT_SECONDS)
  end
end

return changes
