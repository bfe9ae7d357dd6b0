-- A Deduplicate entry, as scripts read it and reply with it.
local digits = require("core.digits")

local entry = {}

---@class Entry
---@field execution_id string
---@field claimed_at number      microseconds
---@field expires_ms number|nil  nil for never
---@field duplicates integer
---@field label string|nil
---@field metadata string|nil
---@field request string|nil     the ids of the call that claimed it, if it had a `request_id`
---@field period_ms number|nil   while it is leased, the period that confirming gives it

--- A hash without an owner, such as an HSET typed after the entry expired, is no entry.
---@param key string
---@return Entry|nil
function entry.read(key)
  local stored = redis.call(
    "HMGET", key, "execution_id", "claimed_at_us", "duplicates", "label", "metadata", "request", "leased_period_ms")
  if not stored[1] then
    return nil
  end
  local expires_ms = redis.call("PEXPIRETIME", key)
  return {
    execution_id = stored[1],
    claimed_at = tonumber(stored[2]) or 0,
    expires_ms = expires_ms > 0 and expires_ms or nil,
    duplicates = tonumber(stored[3]) or 0,
    label = stored[4] or nil,
    metadata = stored[5] or nil,
    request = stored[6] or nil,
    period_ms = tonumber(stored[7]),
  }
end

--- The entry, if there is one and the caller may change it.
---@param key string
---@param if_owner string|nil
---@return Entry|nil
function entry.owned(key, if_owner)
  local found = entry.read(key)
  return found and (not if_owner or if_owner == found.execution_id) and found or nil
end

---@param key string
---@param expires_ms number|nil  nil for an entry that has no TTL
---@param index Index
function entry.expire(key, expires_ms, index)
  if expires_ms then
    redis.call("PEXPIREAT", key, digits(expires_ms))
  end
  index:put(index.member(key), expires_ms)
end

return entry
