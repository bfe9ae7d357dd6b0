-- A key's open burst: the calls since its last firing, and their items.
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local fading_count = require("core.fading_count")
local firings = require("debounce.lib.firings")
local Index = require("core.index")
local signal = require("core.signal")
local tenant = require("core.tenant")

local UNCOLLECTED_MS = 24 * 3600 * 1000
local MOST_BYTES, LARGEST_ITEM = 2 ^ 20, 4096
local TENANT_BYTES = 64 * 2 ^ 20
-- Roughly what Redis spends beyond the items' own text.
local BYTES_A_BURST, BYTES_A_CALL = 512, 128

local NUMBERS = { "id", "first_at_us", "due_us", "count", "items", "bytes", "counted_bytes", "counted_until_ms" }

---@class Burst
---@field keys DebounceKeys
---@field id number                 rises from one burst of a key to the next
---@field first_at_us number
---@field due_us number
---@field count integer             of calls
---@field items integer
---@field bytes integer             of the items
---@field last string               the request that will fire it; empty if none will
---@field counted_bytes integer     its share of the tenant's bytes
---@field counted_until_ms number   the field under which that share is counted
local Burst = {}
Burst.__index = Burst

---@param ... string  a call's keys
---@return DebounceKeys
function Burst.keys_of(...)
  local burst, items, requests, fired, fired_items = ...
  return { burst = burst, items = items, requests = requests, firings = fired, fired_items = fired_items }
end

---@param keys DebounceKeys
---@return Burst|nil
function Burst.read(keys)
  local stored = redis.call("HMGET", keys.burst, "last", unpack(NUMBERS))
  if not stored[1] and redis.call("EXISTS", keys.burst) == 0 then
    return nil
  end
  local burst = { keys = keys, last = stored[1] or calls.damaged(keys.burst) }
  for position, name in ipairs(NUMBERS) do
    burst[name] = tonumber((stored[position + 1] or ""):match("^%d+$")) or calls.damaged(keys.burst)
  end
  if redis.call("ZCARD", keys.items) ~= burst.items then
    calls.damaged(keys.burst, "`items` is not the number of items in `" .. keys.items .. "`")
  end
  return setmetatable(burst, Burst)
end

--- An empty burst, which is stored when the first call joins it.
---@param keys DebounceKeys
---@return Burst
function Burst.open(keys)
  -- A burst that was removed with DEL leaves its items behind.
  redis.call("UNLINK", keys.items)
  local burst = { keys = keys, id = firings.next_id(keys), first_at_us = clock.now, last = "" }
  for _, name in ipairs(NUMBERS) do
    burst[name] = burst[name] or 0
  end
  return setmetatable(burst, Burst)
end

--- Refuses the call unless the tenant may hold one more call with this item.
---@param item string|nil
function Burst.need_room(item)
  if fading_count.total(tenant.debounce_bytes) + BYTES_A_BURST + BYTES_A_CALL + #(item or "") > TENANT_BYTES then
    calls.refuse("quota_exceeded", "The tenant's bursts and firings hold 64 MiB, which is the most. "
      .. "Collect or delete some bursts, or send smaller items. A firing goes after 5 minutes.")
  end
end

---@param max_items integer
---@return boolean
function Burst:is_full(max_items)
  return self.items >= max_items or self.bytes + LARGEST_ITEM > MOST_BYTES
end

--- Tells the last caller, if it is still held, that it is not the one to fire.
---@param request string  the caller that is
function Burst:supersede(request)
  if self.last ~= "" and self.last ~= request then
    signal(self.last)
  end
  self.last = request
end

function Burst:uncount()
  fading_count.add(tenant.debounce_bytes, self.counted_until_ms, -self.counted_bytes)
end

---@param index Index
function Burst:save(index)
  local keys, expires_ms = self.keys, math.ceil(self.due_us / 1000) + UNCOLLECTED_MS
  index:put(Index.member(keys.burst), expires_ms)

  self:uncount()
  -- The requests of earlier bursts share a set with this one's, and so can last as long.
  self.counted_bytes = BYTES_A_BURST + self.bytes + BYTES_A_CALL * redis.call("ZCARD", keys.requests)
  self.counted_until_ms = fading_count.round_up(expires_ms * 1000)
  fading_count.add(tenant.debounce_bytes, self.counted_until_ms, self.counted_bytes)

  local fields = { "last", self.last }
  for _, name in ipairs(NUMBERS) do
    fields[#fields + 1] = name
    fields[#fields + 1] = digits(self[name])
  end
  redis.call("HSET", keys.burst, unpack(fields))
  redis.call("PEXPIREAT", keys.burst, digits(expires_ms))
  redis.call("PEXPIREAT", keys.items, digits(expires_ms))
  firings.keep_requests(keys, expires_ms)
end

--- Counts a call and its item, and works out when the burst is due.
---@param call {item: string|nil, quiet_us: number, max_delay_us: number, max_items: integer}
function Burst:add(call)
  self.count = self.count + 1
  if call.item then
    self.items, self.bytes = self.items + 1, self.bytes + #call.item
    -- The place keeps two equal items apart.
    redis.call("ZADD", self.keys.items, self.items, self.items .. " " .. call.item)
  end
  self.due_us = self:is_full(call.max_items) and clock.now
    or math.min(clock.now + call.quiet_us, self.first_at_us + call.max_delay_us)
end

--- Ends the burst.
---@param index Index
---@param by string|nil  the request that gets its items; nil to drop them
---@return Firing
function Burst:close(index, by)
  local keys = self.keys
  local items = by and redis.call("ZRANGE", keys.items, 0, -1) or {}
  for place, member in ipairs(items) do
    items[place] = member:match("^%d+ (.+)$") or calls.damaged(keys.items)
  end
  local list = "[" .. table.concat(items, ",") .. "]"
  index:remove(Index.member(keys.burst))
  self:uncount()
  self:supersede(by or "")
  local firing = firings.add(keys, self, self.last, list, BYTES_A_BURST + #list + BYTES_A_CALL * self.count)
  redis.call("UNLINK", keys.burst, keys.items)
  return firing
end

--- Drops a key's open burst. If any of the key's parts is damaged, they all go.
---@param keys DebounceKeys
---@param index Index
---@return boolean  whether there was anything to drop
function Burst.delete(keys, index)
  local is_whole, burst = pcall(Burst.read, keys)
  for _, key in pairs(keys) do
    is_whole = is_whole and not require("core.layout").fault(key)
  end
  index:remove(Index.member(keys.burst))
  if not is_whole then
    redis.call("UNLINK", keys.burst, keys.items, keys.requests, keys.firings, keys.fired_items)
  elseif burst then
    burst:close(index, nil)
  end
  return not is_whole or burst ~= nil
end

return Burst
