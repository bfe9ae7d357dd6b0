-- The cap on the hits that all of a tenant's sliding windows hold together.
--
-- Callers choose how many windows there are, so no script could count them one by one. Instead a hash
-- counts hits by the time at which they go, rounded up so that the hash has few fields.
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
    local counts, sum = redis.call("HGETALL", key), 0
    for position = 1, #counts, 2 do
      if tonumber(counts[position]) < clock.now_ms then
        -- This fails in a dry run, which may not write, and need not.
        redis.pcall("HDEL", key, counts[position])
      else
        sum = sum + counts[position + 1]
      end
    end
    live = sum
  end
  return live < window_cap.MOST
end

--- The field under which to count hits that go at `ends`.
---@param ends number  microseconds
---@return number until_ms
function window_cap.round_up(ends)
  local left = ends - clock.now
  local step = left > HOUR and HOUR or left > MINUTE and MINUTE or 5 * SECOND
  return math.ceil(ends / step) * step / 1000
end

--- Counts more hits under a field, or with a negative number fewer.
---@param key string
---@param until_ms number
---@param hits integer
function window_cap.add(key, until_ms, hits)
  if hits == 0 or until_ms < clock.now_ms then
    return
  end
  local count = redis.call("HINCRBY", key, digits(until_ms), digits(hits))
  live = live and live + hits - math.min(count, 0)
  if count <= 0 then
    redis.call("HDEL", key, digits(until_ms))
  elseif count == hits and redis.call("PEXPIRETIME", key) < until_ms then
    redis.call("PEXPIREAT", key, digits(until_ms))
  end
end

--- Counts a hit that `has_room` allowed.
---@param key string
---@param ends number  when the hit leaves its window, in microseconds
function window_cap.count(key, ends)
  window_cap.add(key, window_cap.round_up(ends), 1)
end

return window_cap
