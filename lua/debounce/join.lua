#!lua
-- Joins a key's burst, or tells a caller that has joined where it stands. Once it is due, the last caller fires it.
--
-- Shared keys  the tenant's debounce keys
-- Call keys    the burst's
-- Arguments    request, quiet_us, max_delay_us, max_items, quota, item? (JSON), has_joined (as the replica knows)
-- Result       replayed; for the caller that fires, firing (count, first_at, items); for one that waits, due_in_us
local Burst = require("debounce.lib.burst")
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local firings = require("debounce.lib.firings")
local Index = require("core.index")

local index = Index.shared("debounce")

---@param keys DebounceKeys
---@param firing Firing
---@return table result
local function fired(keys, firing)
  return { firing = { count = firing.count, first_at = firing.first_at, items = firings.items(keys, firing) } }
end

--- The answer for the burst's last caller.
---@param burst Burst
---@return table result
local function fire_if_due(burst)
  if burst.due_us > clock.now then
    return { due_in_us = burst.due_us - clock.now }
  end
  return fired(burst.keys, burst:close(index, burst.last))
end

---@param keys DebounceKeys
---@param burst Burst|nil
---@param request string
---@return table|nil result  nil if the request is not known
local function repeated(keys, burst, request)
  local id = tonumber(redis.call("ZSCORE", keys.requests, request))
  if burst and burst.id == id then
    return burst.last == request and fire_if_due(burst) or {}
  end
  local firing = id and firings.find(keys, id)
  return firing and (firing.by == request and fired(keys, firing) or {})
end

---@param keys DebounceKeys
---@param burst Burst|nil
---@param call table
---@return table result
local function join(keys, burst, call)
  if not burst then
    index:need_room(call.quota, Index.member(keys.burst))
  end
  Burst.need_room(call.item)
  redis.call("HEXISTS", keys.fired_items, "") -- Fails now if it is damaged, before anything is written.
  firings.reap(keys, burst)

  if burst and burst:is_full(call.max_items) then
    redis.call("ZADD", keys.requests, digits(burst.id), call.request)
    local result = fired(keys, burst:close(index, call.request))
    if call.item then
      local following = Burst.open(keys)
      following:add(call)
      following:save(index)
    end
    return result
  end

  burst = burst or Burst.open(keys)
  redis.call("ZADD", keys.requests, digits(burst.id), call.request)
  burst:add(call)
  burst:supersede(call.request)
  burst:save(index)
  return fire_if_due(burst)
end

return calls.each(function(call, ...)
  local keys = Burst.keys_of(...)
  local burst = Burst.read(keys)
  local result = repeated(keys, burst, call.request)
  local replayed = result ~= nil
  if not result and call.has_joined then
    -- Joining again could fire the item twice, and `fire: false` could leave it unfired.
    calls.refuse("conflict", "The burst that this call joined is no longer in Redis, so Weir cannot tell whether it "
      .. "fired. Find out whether its work was done, and if not, join again.")
  end
  result = result or join(keys, burst, call)
  result.replayed = replayed
  return result
end)
