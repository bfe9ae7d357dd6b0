#!lua
-- Takes a limiter's next slot, now or in the future, unless it is further off than the caller will wait.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter; if it is strict, its window
-- Arguments    limit, every and tolerance or calendar and periods, max_wait, quota, cost?,
--              firm? (the caller is not held), replay_id?
-- Result       slot, now, remaining, shed?, overridden?, resets_at?, replayed?; for a reservation also reserved_at,
--              shift, deadline, paused?, period?
local calls = require("core.calls")
local clock = require("core.clock")
local lazy = require("core.lazy")
local limiter = require("ratelimit.lib.limiter")

local index = lazy(function() return require("core.index").shared("ratelimit") end)
local now = clock.now

---@param first Reservation
---@param call table
---@param key string
---@return table
local function repeated(first, call, key)
  local answer = first
  if first.shift then
    local reservation = require("ratelimit.lib.reservation")
    local state = reservation.limiter(first, key)
    reservation.catch_up(first, state, index)
    first.slot = math.max(first.slot, state and state.paused_until or 0)
    first.firm = first.firm or call.firm
    answer = reservation.answer(first, call.replay_id, state)
  end
  answer.now, answer.replayed = now, true
  return answer
end

return calls.each(function(call, key, window_key)
  local first = call.replay_id and require("core.replay").recall(call.replay_id)
  if first and not first.cancelled then
    return repeated(first, call, key)
  end

  local state, cost = limiter.at_rate(call, key, window_key), call.cost or 1
  if not state.expires_ms then
    index:need_room(call.quota, index.member(key))
  end
  local slot, overridden = limiter.next_slot(state, cost), state.override and true
  if slot - now > call.max_wait then
    if state.revised then
      limiter.write(state, index)
    end
    local shed = { shed = true, slot = slot, now = now, remaining = limiter.remaining(state) }
    shed.overridden, shed.resets_at = overridden, state.ends
    return shed
  end

  limiter.need_window_room(state)
  local period = limiter.take(state, slot, cost)
  limiter.write(state, index)
  if slot == now then
    local admitted = { slot = now, now = now, remaining = limiter.remaining(state) }
    admitted.overridden, admitted.resets_at = overridden, state.ends
    if call.replay_id then
      require("core.replay").remember(call.replay_id, admitted)
    end
    return admitted
  end
  return require("ratelimit.lib.reservation").answer({
    slot = slot,
    remaining = 0,
    reserved_at = now,
    deadline = now + call.max_wait,
    shift = state.shift,
    cost = cost,
    spent = state.spent,
    revision = state.revision,
    firm = call.firm,
    period = period,
  }, call.replay_id, state)
end)
