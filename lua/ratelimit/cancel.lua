#!lua flags=allow-oom
-- Gives back a future slot, if it is the last reserved and the limiter was not changed or paused since.
-- Any other would leave a gap that only a list of all reservations could fill.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    record (the acquire's, which is also the topic of its held caller)
-- Result       done, replayed
local calls = require("lib.calls")
local clock = require("lib.clock")
local Index = require("lib.index")
local limiter = require("lib.limiter")
local Replay = require("lib.replay")
local signal = require("lib.signal")

local index = Index.new("ratelimit", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])

---@param held Reservation
---@param state Limiter
---@return boolean
local function is_last(held, state)
  -- `spent` can hold a fraction, which taking and giving back need not restore to the last bit.
  return held.revision == state.revision and math.abs(held.spent - state.spent) < 0.5
end

return calls.each(function(call, key, window_key)
  local held, state = replay:recall(call.record), limiter.read(key, window_key)
  if held and held.cancelled then
    return { done = true, replayed = true }
  elseif not (held and held.shift and held.slot > clock.now and state and is_last(held, state)) then
    return { done = false, replayed = false }
  end
  state.spent = state.spent - held.cost
  if state.window then
    redis.call("ZPOPMAX", window_key)
  end
  limiter.write(state, index)
  replay:remember(call.record, { cancelled = true }, held.slot)
  signal(call.record)
  return { done = true, replayed = false }
end)
