-- A strict limiter's share of the tenant's cap on hits.
--
-- Hits take memory until they are trimmed or their limiter expires, and a pause or a longer `every` delays both.
-- So the limiter counts all that its window holds under its own expiry, and notes that share in its hash.
local calls = require("core.calls")
local digits = require("core.digits")
local fading_count = require("core.fading_count")
local tenant = require("core.tenant")
local window_cap = require("core.window_cap")

local hits = {}

--- A limiter that is damaged has no share to give back. What it counted lapses by itself.
---@param key string
---@return integer count
---@return number until_ms
local function share(key)
  local stored = redis.pcall("HMGET", key, "counted_hits", "counted_until_ms")
  return tonumber((stored[1] or ""):match("^%d+$")) or 0, tonumber(stored[2]) or 0
end

---@param state Limiter
---@param expires_ms number
function hits.recount(state, expires_ms)
  local old_count, old_until_ms = share(state.key)
  local count, until_ms = redis.call("ZCARD", state.window.key), fading_count.round_up(expires_ms * 1000)
  if until_ms ~= old_until_ms then
    fading_count.add(tenant.window_counts, old_until_ms, -old_count)
    old_count = 0
  end
  if count ~= old_count or until_ms ~= old_until_ms then
    fading_count.add(tenant.window_counts, until_ms, count - old_count)
    redis.call("HSET", state.key, "counted_hits", digits(count), "counted_until_ms", digits(until_ms))
  end
end

--- For a limiter that is about to be deleted.
---@param key string
function hits.give_back(key)
  local count, until_ms = share(key)
  fading_count.add(tenant.window_counts, until_ms, -count)
end

--- Refuses the call if the tenant's windows could not hold one more hit.
---@param state Limiter
---@param meter_time number
function hits.need_room(state, meter_time)
  if state.expires_ms and not window_cap.has_room(tenant.window_counts) then
    state.window:trim(meter_time)
    hits.recount(state, state.expires_ms)
  end
  if not window_cap.has_room(tenant.window_counts) then
    calls.refuse("quota_exceeded", string.format("The tenant's sliding windows have used %d of their %d calls. "
      .. "Use `smooth` or `bursty` for the busiest limiters.", window_cap.MOST, window_cap.MOST))
  end
end

return hits
