#!lua flags=allow-oom
-- Gives back a future slot, if it is the last reserved and the limiter was not changed or paused since.
-- Any other would leave a gap that only a list of all reservations could fill.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    replay_id (the acquire's; its held caller listens for signals under this id)
-- Result       done, replayed
local calls = require("core.calls")
local clock = require("core.clock")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local replay = require("core.replay")
local signal = require("core.signal")

local index = Index.shared("ratelimit")

---@param promised Reservation
---@param state Limiter
---@return boolean
local function is_last(promised, state)
  -- `spent` can hold a fraction, which taking and giving back need not restore to the last bit.
  return promised.revision == state.revision and math.abs(promised.spent - state.spent) < 0.5
end

return calls.each(function(call, key, window_key)
  local promised, state = replay.recall(call.replay_id), limiter.read(key, window_key)
  if promised and promised.cancelled then
    return { done = true, replayed = true }
  elseif not (promised and promised.shift and promised.slot > clock.now and state and is_last(promised, state)) then
    return { done = false, replayed = false }
  end
  state.spent = state.spent - promised.cost
  if state.window then
    redis.call("ZPOPMAX", window_key)
  end
  limiter.write(state, index)
  replay.remember(call.replay_id, { cancelled = true }, promised.slot)
  signal(call.replay_id)
  return { done = true, replayed = false }
end)
