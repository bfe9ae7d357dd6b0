-- An admin's rate for a limiter, kept in one field so that a limiter without one pays for nothing more.
local override = {
  -- When an override without a `duration` ends: in the year 2200, since a limiter's expiry must be a number.
  NEVER = 7258118400e6,
}

---@class Override
---@field limit integer
---@field every number
---@field ends number
---@field replaced {limit: integer, every: number}  the callers' rate, which returns when it ends

--- Fails on a damaged field, and `calls.each` then reports the damage.
---@param stored string
---@return Override
function override.parse(stored)
  local limit, every, ends, old_limit, old_every = stored:match("^([1-9]%d*) ([1-9]%d*) (%d+) ([1-9]%d*) ([1-9]%d*)$")
  return {
    limit = limit + 0,
    every = every + 0,
    ends = ends + 0,
    replaced = { limit = old_limit + 0, every = old_every + 0 },
  }
end

---@param key string
---@param new Override
function override.store(key, new)
  redis.call("HSET", key, "override",
    string.format("%.0f %.0f %.0f %.0f %.0f", new.limit, new.every, new.ends, new.replaced.limit, new.replaced.every))
end

return override
