-- A promised slot, as its caller or its retry record holds it. The limiter keeps no list of them.
local clock = require("core.clock")
local replay = require("core.replay")

local now = clock.now

local reservation = {}

---@class Reservation
---@field slot number
---@field remaining integer
---@field reserved_at number
---@field shift number|nil     the limiter's shift when `slot` was worked out; nil once the slot is used
---@field deadline number|nil  the end of the caller's `max_wait`
---@field cost integer|nil
---@field spent number|nil     with `revision`: equal to the limiter's for as long as this is its last reservation
---@field revision string|nil
---@field cancelled boolean|nil

--- Moves the slot by every pause since it was last worked out.
---@param promised Reservation
---@param state Limiter|nil  nil if the limiter was deleted, and its promises simply stand
function reservation.catch_up(promised, state)
  if state then
    promised.slot = promised.slot + math.max(state.shift - promised.shift, 0)
    promised.shift = state.shift
  end
end

--- Tells the caller where it stands, and keeps its retry record in step.
---@param promised Reservation  caught up
---@param replay_id string|nil
---@return table
function reservation.answer(promised, replay_id)
  local answer = { slot = promised.slot, now = now, remaining = promised.remaining, reserved_at = promised.reserved_at }
  if promised.slot > promised.deadline then
    answer.shed = true
    if replay_id then
      replay.forget(replay_id)
    end
    return answer
  end
  promised.shift = promised.slot > now and promised.shift or nil
  answer.shift, answer.deadline = promised.shift, promised.deadline
  replay.remember(replay_id, promised, promised.slot)
  return answer
end

return reservation
