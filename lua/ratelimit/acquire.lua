#!lua
-- Takes a limiter's next slot, now or in the future, unless it is further off than the caller will wait.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter; if it is strict, its window and the tenant's window marks
-- Arguments    limit, every, tolerance, max_wait, quota, cost?, record?
-- Result       slot, now, remaining, shed?, replayed?; for a reservation also reserved_at, shift, deadline
local calls = require("lib.calls")
local clock = require("lib.clock")
local lazy = require("lib.lazy")
local limiter = require("lib.limiter")

local index = lazy(function() return require("lib.index").new("ratelimit", KEYS[1], KEYS[2], KEYS[3]) end)
local replay = lazy(function() return require("lib.replay").new(KEYS[4], KEYS[5]) end)
local now = clock.now

---@param first Reservation
---@param call table
---@param key string
---@return table
local function resume(first, call, key)
  local answer = first
  if first.shift then
    local state, reservation = limiter.read(key), require("lib.reservation")
    reservation.catch_up(first, state)
    first.slot = math.max(first.slot, state and state.paused_until or 0)
    answer = reservation.answer(first, replay, call.record)
  end
  answer.now, answer.replayed = now, true
  return answer
end

return calls.each(function(call, key, window_key, marks_key)
  local first = call.record and replay:recall(call.record)
  if first and not first.cancelled then
    return resume(first, call, key)
  end

  local state, cost = limiter.at_rate(call, key, window_key), call.cost or 1
  if not state.expires_ms then
    index:need_room(call.quota, index.member(key))
  end
  local slot = limiter.next_slot(state, cost)
  if slot - now > call.max_wait then
    if state.revised then
      limiter.write(state, index)
    end
    return { shed = true, slot = slot, now = now, remaining = limiter.remaining(state) }
  end

  limiter.need_mark(state, marks_key)
  limiter.take(state, slot, cost, marks_key)
  limiter.write(state, index)
  if slot == now then
    local admitted = { slot = now, now = now, remaining = limiter.remaining(state) }
    if call.record then
      replay:remember(call.record, admitted)
    end
    return admitted
  end
  return require("lib.reservation").answer({
    slot = slot,
    remaining = 0,
    reserved_at = now,
    deadline = now + call.max_wait,
    shift = state.shift,
    cost = cost,
    spent = state.spent,
    revision = state.revision,
  }, replay, call.record)
end)
