#!lua
-- Takes a limiter's next slot, now or in the future, unless it is further off than the caller will wait.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter
-- Arguments    limit, every, tolerance, max_wait, quota, record?
-- Result       slot, now, remaining, shed?, replayed?, reserved_at?
local calls = require("lib.calls")
local clock = require("lib.clock")
local gcra = require("lib.gcra")
local Index = require("lib.index")
local limiter = require("lib.limiter")
local Replay = require("lib.replay")

local index = Index.new("ratelimit", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])
local now = clock.now

return calls.each(function(call, key)
  local first = replay:recall(call.record)
  if first then
    first.now, first.replayed = now, true
    return first
  end

  local state = limiter.at_rate(key, call, now)
  if not state.expires_ms then
    index:need_room(Index.member(key), call.quota)
  end
  local slot = gcra.next_slot(state, now)
  if slot - now > call.max_wait then
    if state.changed then
      limiter.write(state, math.max(state.since, now), index)
    end
    return { shed = true, slot = slot, now = now, remaining = 0 }
  end

  gcra.take(state, now)
  limiter.write(state, slot, index)
  local result = { slot = slot, now = now, remaining = gcra.remaining(state, now), reserved_at = now }
  replay:remember(call.record, result, slot)
  return result
end)
