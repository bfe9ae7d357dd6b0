-- A promised slot, as its caller or its replay record holds it. The limiter keeps no list of them.
local clock = require("lib.clock")

local now = clock.now

local reservation = {}

---@class Reservation
---@field slot number
---@field remaining integer
---@field reserved_at number
---@field shift number|nil     the limiter's when `slot` was worked out; nil once the slot is used
---@field deadline number|nil  the end of the caller's `max_wait`
---@field cost integer|nil
---@field spent number|nil     with `revision`, the limiter's while this is its last reservation
---@field revision string|nil
---@field cancelled boolean|nil

--- Moves the slot by every pause since it was last worked out.
---@param held Reservation
---@param state Limiter|nil  nil if the limiter was deleted, and its promises simply stand
function reservation.catch_up(held, state)
  if state then
    held.slot = held.slot + math.max(state.shift - held.shift, 0)
    held.shift = state.shift
  end
end

--- Tells the caller where it stands, and keeps its replay record in step.
---@param held Reservation  caught up
---@param replay Replay
---@param record string|nil
---@return table
function reservation.answer(held, replay, record)
  local answer = { slot = held.slot, now = now, remaining = held.remaining, reserved_at = held.reserved_at }
  if held.slot > held.deadline then
    answer.shed = true
    if record then
      replay:forget(record)
    end
    return answer
  end
  held.shift = held.slot > now and held.shift or nil
  answer.shift, answer.deadline = held.shift, held.deadline
  replay:remember(record, held, held.slot)
  return answer
end

return reservation
