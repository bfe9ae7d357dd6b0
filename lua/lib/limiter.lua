-- A limiter's hash: reading it, and writing it back with its expiry.
local digits = require("lib.digits")
local gcra = require("lib.gcra")
local Index = require("lib.index")

local IDLE = 5 * 60e6
-- Expiry moves in steps, so that most calls touch neither the TTL nor the index.
local EXPIRY_STEP = 60e6

local limiter = {}

---@class Limiter: Bucket
---@field key string
---@field expires_ms number|nil  nil until it is stored
---@field changed boolean|nil    whether its rate is not yet stored

---@param key string
---@return Limiter|nil
function limiter.read(key)
  local stored = redis.call("HMGET", key, "limit", "every", "tolerance", "since_us", "spent", "expires_at_ms")
  return stored[1] and {
    key = key,
    limit = tonumber(stored[1]),
    every = math.floor(stored[2] * 1e6 + 0.5),
    tolerance = stored[3],
    since = tonumber(stored[4]),
    spent = tonumber(stored[5]),
    expires_ms = tonumber(stored[6]),
  } or nil
end

--- The limiter at the rate that the call asks for: a new one, or the stored one, changed if need be.
---@param key string
---@param rate {limit: integer, every: number, tolerance: string}
---@param now number
---@return Limiter
function limiter.at_rate(key, rate, now)
  local state = limiter.read(key)
  if not state then
    state = { key = key, since = now, spent = 0, changed = true }
    state.limit, state.every, state.tolerance = rate.limit, rate.every, rate.tolerance
  elseif state.limit ~= rate.limit or state.every ~= rate.every or state.tolerance ~= rate.tolerance then
    gcra.change(state, rate, now)
    state.changed = true
  end
  return state
end

---@param state Limiter
---@param last_slot number
---@param index Index
function limiter.write(state, last_slot, index)
  local key = state.key
  redis.call("HSET", key, "since_us", digits(state.since), "spent", digits(state.spent))
  if state.changed then
    local every = string.format("%.14g", state.every / 1e6)
    redis.call("HSET", key, "limit", digits(state.limit), "every", every, "tolerance", state.tolerance)
  end
  local needed_until = math.max(last_slot + IDLE, gcra.refilled_at(state))
  local expires_ms = math.ceil(needed_until / EXPIRY_STEP) * EXPIRY_STEP / 1000
  if expires_ms ~= state.expires_ms then
    redis.call("HSET", key, "expires_at_ms", digits(expires_ms))
    redis.call("PEXPIREAT", key, digits(expires_ms))
    index:put(Index.member(key), expires_ms)
  end
end

return limiter
