#!lua flags=allow-oom
-- Mends an agenda that was changed by hand, since all tenants depend on it.
-- Each tenant on it also has a registration time, so it can be built again from those.
--
-- Call keys  the agenda, its registration times
-- Result     how many things were wrong
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local tenants = require("agenda.lib.tenants")

---@param key string
---@param answer any  what reading it gave
---@return integer  1 if the key was of another type, and is now deleted
local function delete_if_mistyped(key, answer)
  return type(answer) == "table" and answer.err:find("WRONGTYPE") and redis.call("UNLINK", key) or 0
end

return calls.each(function(_, agenda, registered)
  local mended = delete_if_mistyped(agenda, redis.pcall("ZCARD", agenda))
    + delete_if_mistyped(registered, redis.pcall("HEXISTS", registered, ""))
  local _, invalid = tenants.due(agenda)
  if invalid[1] then
    mended = mended + redis.call("ZREM", agenda, unpack(invalid))
  end
  local names = redis.call("HKEYS", registered)
  for _, name in ipairs(#names > redis.call("ZCARD", agenda) and names or {}) do
    if tenants.is_valid(name) then
      mended = mended + redis.call("ZADD", agenda, "NX", digits(clock.now), name)
    end
  end
  return mended
end)
