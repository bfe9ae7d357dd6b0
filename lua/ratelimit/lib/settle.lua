-- Corrects a limiter's count: by a call's true cost, or by what the vendor says is left.
local budget = require("ratelimit.lib.budget")
local calls = require("core.calls")
local clock = require("core.clock")
local gap = require("ratelimit.lib.gap")
local gcra = require("ratelimit.lib.gcra")
local limiter = require("ratelimit.lib.limiter")

-- Debt beyond these is not counted, so that every time and count keeps all its digits.
local LONGEST_DEBT, LARGEST_DEBT = 3650 * 86400e6, 1e15
-- The highest `limit` of a strict limiter. A larger hit would fill its window no more than this.
local LARGEST_HIT = 100000

local settle = {}

---@param state Limiter|Budget
---@param slots integer
function settle.charge(state, slots)
  if state.calendar then
    state.spent = math.min(state.spent + slots, LARGEST_DEBT)
    return
  end
  local at = limiter.meter_time(state)
  if state.window then
    limiter.need_window_room(state)
    -- Hits are numbered in the order of their times, so this one cannot go before a reservation.
    local newest, cost = state.window:from_end(1), math.min(slots, LARGEST_HIT)
    state.window:take(at, math.max(at, newest and newest.at or 0), cost)
    state.spent = state.spent + cost
  else
    if state.gap then
      -- The gap's slots are taken already, so they cannot pay for this.
      gap.next_slot(state, at, slots)
    end
    local until_too_long = at + LONGEST_DEBT - math.max(gcra.refilled_at(state), at)
    gcra.take(state, at, math.min(slots, math.max(math.floor(until_too_long * state.limit / state.every), 0)))
  end
  limiter.revise(state)
end

---@param state Limiter|Budget
---@param slots integer
function settle.refund(state, slots)
  if state.calendar then
    state.spent = math.max(state.spent - slots, 0)
    return
  elseif state.window then
    calls.refuse("conflict", "The limiter `" .. state.key:match("[^:]*$") .. "` is `strict`, and takes no refund. "
      .. "Send a positive `by`, or acquire the least cost and charge the rest.")
  end
  local at = limiter.meter_time(state)
  gcra.give_back(state, at, slots)
  if state.paused_until > clock.now then
    gcra.drain(state, at, 1)
  end
  limiter.revise(state)
end

--- Leaves at most `slots` in hand.
---@param state Limiter|Budget
---@param slots integer
function settle.lower_to(state, slots)
  if state.calendar or state.window then
    local in_hand = state.calendar and budget.in_hand(state)
      or state.limit - state.window:used(limiter.meter_time(state))
    if in_hand > slots then
      settle.charge(state, in_hand - slots)
    end
  elseif gcra.drain(state, limiter.meter_time(state), slots) then
    limiter.revise(state)
  end
end

return settle
