-- Setting a limiter's own clock back, for a pause or for callers who missed their slots.
local clock = require("lib.clock")
local digits = require("lib.digits")
local gcra = require("lib.gcra")
local limiter = require("lib.limiter")

local now = clock.now

local pause = {}

--- The furthest that the limiter's clock has ever run.
---@param state Limiter
---@return number
local function reached(state)
  return math.max(limiter.field(state, "reached_us") or 0, limiter.meter_time(state))
end

--- Lets nobody pass until `ends`, and moves the slot at `from` there, with all the others in step.
---@param state Limiter
---@param from number
---@param ends number
function pause.postpone(state, from, ends)
  local furthest = reached(state)
  state.shift, state.paused_until = state.shift + ends - from, ends
  redis.call("HSET", state.key,
    "shift_us", digits(state.shift), "paused_until_us", digits(ends), "reached_us", digits(furthest))
  limiter.revise(state)
end

--- When a missed slot can be used without crowding those who may have passed in its place.
---@param state Limiter
---@param slot number
---@return number
function pause.clear_of_others(state, slot)
  if reached(state) + state.shift - slot < limiter.field(state, "shortest_turn_us") then
    return now
  end
  local _, refilled = limiter.horizon(state)
  return math.min(now + math.ceil(limiter.turn(state) * (limiter.field(state, "largest_cost") or 1)), refilled)
end

--- Pauses overlap rather than add up, and leave at most one slot in hand for when they end.
---@param state Limiter
---@param ends number
function pause.begin(state, ends)
  local from = math.max(now, state.paused_until)
  if ends > from then
    if not state.window then
      gcra.drain(state, limiter.meter_time(state))
    end
    pause.postpone(state, from, ends)
  end
end

return pause
