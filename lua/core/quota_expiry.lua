local digits = require("core.digits")

--- Lets a tenant's quota hash expire with its last index, unless it holds a limit that an admin set.
---@param quota_key string
return function(quota_key)
  local fields, latest_ms = redis.call("HGETALL", quota_key), 0
  for position = 1, #fields, 2 do
    local name, value = fields[position], fields[position + 1]
    if name:find("_limit$") or value == "never" then
      redis.call("PERSIST", quota_key)
      return
    elseif name:find("_until_ms$") then
      latest_ms = math.max(latest_ms, tonumber(value) or 0)
    end
  end
  redis.call("PEXPIREAT", quota_key, digits(latest_ms))
end
