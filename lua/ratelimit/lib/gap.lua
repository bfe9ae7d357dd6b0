-- Slots that a resume cannot move, and the gap that other callers leave for them.
--
-- A `block: false` caller that reserves during a pause never hears of a resume, and acts at the time that it was
-- told. The field `firm` notes the stretch of time that such slots take up. A resume copies it to the field `gap`.
local clock = require("core.clock")
local gcra = require("ratelimit.lib.gcra")

local now = clock.now

local gap = {}

---@class Gap
---@field from number   on Redis's clock
---@field to number
---@field began number  when its first slot was promised
---@field cost number   for a strict limiter: in `gap` the cost of its slots, in `firm` the `spent` before them

--- Fails on a damaged field, and `calls.each` then reports the damage.
---@param stored string|false
---@param state Limiter
---@return Gap|nil  nil once its slots can hold nobody up
function gap.parse(stored, state)
  if not stored then
    return nil
  end
  local from, to, began, cost = stored:match("^(%d+) (%d+) (%d+) (%d+)$")
  return to + state.every > now and { from = from + 0, to = to + 0, began = began + 0, cost = cost + 0 } or nil
end

---@param state Limiter
---@param field "firm"|"gap"
---@param new Gap
function gap.store(state, field, new)
  redis.call("HSET", state.key, field, string.format("%.0f %.0f %.0f %.0f", new.from, new.to, new.began, new.cost))
end

--- The stretch of time whose share of the rate a slot uses. Slots whose stretches do not overlap keep to the rate.
---@param state Limiter
---@param slot number
---@param cost integer
---@return number from
---@return number to
local function stretch(state, slot, cost)
  if state.window then
    return slot - state.every, slot
  end
  local interval, in_hand = state.every / state.limit, math.min(cost, state.depth)
  return math.floor(slot - in_hand * interval), math.ceil(slot + (cost - in_hand) * interval)
end

--- Notes a slot that is promised during a pause to a caller who is not held.
---@param state Limiter
---@param promised Reservation
function gap.note_firm(state, promised)
  local from, to = stretch(state, promised.slot, promised.cost)
  local own = { from = from, to = to, began = promised.reserved_at, cost = math.max(promised.spent - promised.cost, 0) }
  local firm = gap.parse(redis.call("HGET", state.key, "firm"), state) or own
  firm.from, firm.to = math.min(firm.from, from), math.max(firm.to, to)
  firm.began, firm.cost = math.min(firm.began, own.began), math.min(firm.cost, own.cost)
  gap.store(state, "firm", firm)
end

--- Leaves the bucket empty at meter time `at`.
---@param state Limiter
---@param at number
local function empty_until(state, at)
  state.since, state.spent = at, state.depth
end

--- Opens the gap, after a resume has moved every slot `gained` earlier.
---@param state Limiter
---@param last_slot number  the latest that was promised, before it moved
---@param gained number
function gap.open(state, last_slot, gained)
  local firm = gap.parse(redis.call("HGET", state.key, "firm"), state)
  if not firm then
    return
  end
  firm.cost = state.window and math.max(state.spent - firm.cost, 0) or 0
  firm.to = math.max(firm.to, state.gap and state.gap.to or 0)
  if last_slot - gained > firm.from then
    -- Not all held callers fit before the gap. The rest keep their slots, so new callers come after those.
    firm.to = math.max(firm.to, last_slot)
    if not state.window then
      empty_until(state, firm.to - state.shift)
    end
  end
  state.gap = firm
  gap.store(state, "gap", firm)
end

--- Whether a held caller may move to the earlier `slot`.
---@param state Limiter
---@param promised Reservation
---@param slot number
---@return boolean
function gap.allows(state, promised, slot)
  local _, to = stretch(state, slot, promised.cost or 1)
  return not state.gap or promised.reserved_at < state.gap.began or to <= state.gap.from
end

--- How many slots fit before the gap, if the bucket has not passed it.
---@param state Limiter
---@param at number  meter time
---@return number|nil
local function room_before(state, at)
  local interval = state.every / state.limit
  local empty_at = math.max(gcra.last_promised(state), at - state.depth * interval) + state.shift
  return empty_at < state.gap.to and math.max(math.floor((state.gap.from - empty_at) / interval), 0) or nil
end

--- The next slot that leaves the gap alone. A bucket with no room before the gap is moved past it.
---@param state Limiter
---@param at number  meter time, as is the result
---@param cost integer
---@return number
function gap.next_slot(state, at, cost)
  local from, to = state.gap.from - state.shift, state.gap.to - state.shift
  if not state.window then
    if (room_before(state, at) or cost) < cost then
      empty_until(state, to)
      state.skipped_gap = true
    end
    return gcra.next_slot(state, at, cost)
  end
  local slot, past_gap = state.window:next_slot(at, cost), to + state.every
  if slot <= from or slot >= past_gap then
    return slot
  end
  -- Near the gap, the window must have room for the gap's slots too.
  local with_gap = cost + state.gap.cost
  state.skipped_gap = true
  return math.min(with_gap <= state.limit and state.window:next_slot(at, with_gap) or past_gap, past_gap)
end

--- How many calls would pass at once.
---@param state Limiter
---@param at number  meter time
---@return integer
function gap.remaining(state, at)
  if gap.next_slot(state, at, 1) > at then
    return 0
  elseif not state.window then
    return math.min(gcra.remaining(state, at), room_before(state, at) or math.huge)
  end
  return math.max(state.limit - state.window:used(at) - (now > state.gap.from and state.gap.cost or 0), 1)
end

return gap
