#!lua flags=allow-oom
-- Gives back a future slot, if it is the last reserved and the limiter was not changed or paused since.
-- Any other would leave a gap that only a list of all reservations could fill. A calendar limiter takes back any
-- slot of a period that it counts.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    replay_id (the acquire's; its held caller listens for signals under this id)
-- Result       done, replayed
local budget = require("ratelimit.lib.budget")
local calls = require("core.calls")
local clock = require("core.clock")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local replay = require("core.replay")
local signal = require("core.signal")

local index = Index.shared("ratelimit")

---@param promised Reservation
---@param state Limiter|Budget
---@return boolean  whether it could
local function give_back(promised, state)
  if state.calendar then
    return budget.give_back(state, promised)
  end
  -- `spent` can hold a fraction, which taking and giving back need not restore to the last bit.
  if promised.revision ~= state.revision or math.abs(promised.spent - state.spent) >= 0.5 then
    return false
  end
  state.spent = state.spent - promised.cost
  if state.window then
    redis.call("ZPOPMAX", state.window.key)
  end
  return true
end

return calls.each(function(call, key, window_key)
  local promised, state = replay.recall(call.replay_id), limiter.read(key, window_key)
  if promised and promised.cancelled then
    return { done = true, replayed = true }
  elseif not (promised and promised.shift and promised.slot > clock.now and state and give_back(promised, state)) then
    return { done = false, replayed = false }
  end
  limiter.write(state, index)
  replay.remember(call.replay_id, { cancelled = true }, promised.slot)
  signal(call.replay_id)
  return { done = true, replayed = false }
end)
