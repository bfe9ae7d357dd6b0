-- A promised slot, as its caller or its retry record holds it. The limiter keeps no list of them.
local clock = require("core.clock")
local limiter = require("ratelimit.lib.limiter")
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
---@field firm boolean|nil     whether a caller who is not held was told of it
---@field seen_at number|nil   when its caller last heard of a pause
---@field overridden boolean|nil
---@field period number[]|nil  for a calendar limiter, when the slot's period opens and ends
---@field resets_at number|nil

--- Whether a `shift` that has fallen moves the slot. It has also fallen if the limiter was deleted and made anew.
---@param promised Reservation
---@param state Limiter
---@param slot number
---@return boolean
local function is_resumed(promised, state, slot)
  local first_resumed = tonumber(redis.call("HGET", state.key, "first_resumed_us")) or math.huge
  return not promised.firm and (promised.seen_at or promised.reserved_at) >= first_resumed
    and require("ratelimit.lib.gap").allows(state, promised, slot)
end

--- The limiter that made a promise. One of another kind has replaced it, and knows nothing of the promise.
---@param promised Reservation
---@param key string
---@param window_key string|nil
---@return Limiter|Budget|nil
function reservation.limiter(promised, key, window_key)
  local state = limiter.read(key, window_key)
  return state and (state.calendar ~= nil) == (promised.period ~= nil) and state or nil
end

--- Moves the slot by every pause and resume since it was last worked out.
---@param promised Reservation
---@param state Limiter|Budget|nil  nil if the limiter was deleted, and its promises simply stand
---@param index Index
---@param may_repeat boolean|nil  whether an earlier try of this call may have run
function reservation.catch_up(promised, state, index, may_repeat)
  if state and state.calendar then
    if require("ratelimit.lib.budget").catch_up(state, promised, may_repeat) then
      limiter.write(state, index)
    end
  elseif state then
    local slot = promised.slot + state.shift - promised.shift
    if slot >= promised.slot or is_resumed(promised, state, slot) then
      promised.slot = slot
    end
    promised.shift = state.shift
  end
end

--- Tells the caller where it stands, and keeps its retry record in step.
---@param promised Reservation  caught up
---@param replay_id string|nil
---@param state Limiter|nil
---@return table
function reservation.answer(promised, replay_id, state)
  local answer = { slot = promised.slot, now = now, remaining = promised.remaining, reserved_at = promised.reserved_at }
  answer.overridden = state and state.override and true
  answer.period, answer.resets_at = promised.period, state and state.ends
  if promised.slot > promised.deadline then
    answer.shed = true
    if replay_id then
      replay.forget(replay_id)
    end
    return answer
  end
  promised.shift = promised.slot > now and promised.shift or nil
  answer.shift, answer.deadline = promised.shift, promised.deadline
  if state and state.paused_until > now then
    answer.paused, promised.seen_at = true, now
    if promised.firm and not state.calendar then
      require("ratelimit.lib.gap").note_firm(state, promised)
    end
  end
  promised.overridden, promised.resets_at = answer.overridden, answer.resets_at
  replay.remember(replay_id, promised, promised.slot)
  return answer
end

return reservation
