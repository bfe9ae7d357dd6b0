#!lua flags=allow-oom
-- A held caller asks whether its slot has come. It may have been paused, cancelled or missed.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    held (slot, shift, deadline, reserved_at, remaining), interrupted, record?
-- Result       as acquire's
local calls = require("lib.calls")
local clock = require("lib.clock")
local Index = require("lib.index")
local limiter = require("lib.limiter")
local pause = require("lib.pause")
local Replay = require("lib.replay")
local reservation = require("lib.reservation")

-- Lateness beyond this is a stall, not the jitter of a timer.
local STALL = 400e3
-- Time for everyone who missed a slot to come back, so that the earliest of them goes first.
local REGROUP = 300e3

local index = Index.new("ratelimit", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])
local now = clock.now

--- Callers who missed their slots must not leave in a bunch, so the whole queue moves back to this one.
---@param held Reservation
---@param state Limiter
local function requeue(held, state)
  local resumes = math.max(now + REGROUP, state.paused_until, pause.clear_of_others(state, held.slot))
  if resumes <= held.deadline then
    pause.postpone(state, held.slot, resumes)
    limiter.write(state, index)
  end
  held.slot, held.shift = resumes, state.shift
end

return calls.each(function(call, key, window_key)
  local held, recorded = call.held, replay:recall(call.record)
  if recorded and (recorded.cancelled or recorded.reserved_at ~= held.reserved_at) then
    return { shed = true, slot = held.slot, now = now, remaining = 0, reserved_at = held.reserved_at }
  elseif recorded and not recorded.shift then
    recorded.now = now
    return recorded
  end

  held = recorded or held
  local state = limiter.read(key, window_key)
  reservation.catch_up(held, state)
  if state and (held.slot < state.paused_until or now - held.slot > (call.interrupted and 0 or STALL)) then
    requeue(held, state)
  end
  return reservation.answer(held, replay, call.record)
end)
