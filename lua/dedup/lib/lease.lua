-- A leased claim: one that lapses early unless its owner confirms it.
local calls = require("core.calls")
local entry = require("dedup.lib.entry")

local lease = {}

--- As `entry.owned`, but a leased claim must be asked for by its owner's name, since it may have
--- passed to another run.
---@param key string
---@param if_owner string|nil
---@return Entry|nil
function lease.owned(key, if_owner)
  local found = entry.owned(key, if_owner)
  if found and found.period_ms and not if_owner then
    calls.refuse("conflict", "The claim is leased, so it may have passed to another run. "
      .. "Send `if_owner`, with the `originating_execution_id` that your claim gave you.")
  end
  return found
end

--- Gives a leased claim its full period, counted from the claim.
---@param key string
---@param found Entry
---@param index Index
---@param earliest_ms number  the end to give it if its period is already over, as it can be after renewals
function lease.confirm(key, found, index, earliest_ms)
  if not found.period_ms then
    return
  end
  if found.period_ms == 0 then
    entry.expire(key, nil, index)
    redis.call("PERSIST", key)
  else
    entry.expire(key, math.max(math.floor(found.claimed_at / 1000) + found.period_ms, earliest_ms), index)
  end
  redis.call("HDEL", key, "leased_period_ms")
end

return lease
