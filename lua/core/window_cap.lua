-- The cap on the hits that all of a tenant's sliding windows hold together.
--
-- Callers choose how many windows there are, so no script could count them one by one. Instead a hash
-- counts hits by the time at which they leave their window, rounded up so that the hash has few fields.
local clock = require("core.clock")
local digits = require("core.digits")

local SECOND, MINUTE, HOUR = 1e6, 60e6, 3600e6

local window_cap = { MOST = 1000000 }

---@type integer|nil  summed once in a run
local live

---@param key string  the tenant's window counts
---@return boolean
function window_cap.has_room(key)
  if not live then
    live = 0
    local counts = redis.call("HGETALL", key)
    for position = 1, #counts, 2 do
      if tonumber(counts[position]) < clock.now_ms then
        redis.call("HDEL", key, counts[position])
      else
        live = live + counts[position + 1]
      end
    end
  end
  return live < window_cap.MOST
end

--- Counts a hit that `has_room` allowed.
---@param key string
---@param ends number  when the hit leaves its window, in microseconds
function window_cap.count(key, ends)
  local left = ends - clock.now
  local step = left > HOUR and HOUR or left > MINUTE and MINUTE or 5 * SECOND
  local until_ms = math.ceil(ends / step) * step / 1000
  live = live + 1
  local first = redis.call("HINCRBY", key, digits(until_ms), 1) == 1
  if first and redis.call("PEXPIRETIME", key) < until_ms then
    redis.call("PEXPIREAT", key, digits(until_ms))
  end
end

return window_cap
