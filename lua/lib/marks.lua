-- The cap on what a tenant's sliding windows hold together, since callers choose their number and size.
--
-- Marks are counted in a hash by when they stop counting, rounded up so that it has few fields.
local clock = require("lib.clock")
local digits = require("lib.digits")

local SECOND, MINUTE, HOUR = 1e6, 60e6, 3600e6

local marks = { MOST = 1000000 }

local live

---@param key string
---@return boolean
function marks.have_room(key)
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
  return live < marks.MOST
end

--- Counts a mark that `have_room` allowed.
---@param key string
---@param ends number  microseconds
function marks.count(key, ends)
  local left = ends - clock.now
  local step = left > HOUR and HOUR or left > MINUTE and MINUTE or 5 * SECOND
  local until_ms = math.ceil(ends / step) * step / 1000
  live = live + 1
  local first = redis.call("HINCRBY", key, digits(until_ms), 1) == 1
  if first and redis.call("PEXPIRETIME", key) < until_ms then
    redis.call("PEXPIREAT", key, digits(until_ms))
  end
end

return marks
