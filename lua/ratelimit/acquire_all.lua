#!lua
-- Charges several limiters if all of them are free now, or none. It reserves nothing.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    each limiter and its window
-- Arguments    limits (each as acquire's rate, with cost?), quota, periods?, again?, replay_id?
-- Result       now, replayed?, and for each limiter in `limits` its wait, remaining, overridden? and resets_at?
local calls = require("core.calls")
local clock = require("core.clock")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local replay = require("core.replay")

local index = Index.shared("ratelimit")
local now = clock.now

return calls.each(function(call, ...)
  local first = replay.recall(call.replay_id)
  if first then
    first.replayed = true
    return first
  end

  local keys, states, created, result, all_free = { ... }, {}, {}, { now = now, limits = {} }, true
  for position, rate in ipairs(call.limits) do
    local key, window_key = keys[2 * position - 1], keys[2 * position]
    -- A held call that tries again must not undo a newer caller's rate.
    local state = call.again and limiter.read(key, window_key) or limiter.at_rate(rate, key, window_key)
    if (rate.cost or 1) > state.limit and not state.override then
      calls.refuse("conflict", "While this call waited, another lowered a `limit` below its `cost`.")
    end
    local wait = limiter.next_slot(state, rate.cost or 1) - now
    limiter.need_window_room(state)
    created[#created + 1] = not state.expires_ms and Index.member(state.key) or nil
    states[position], result.limits[position], all_free = state, { wait = wait }, all_free and wait == 0
  end
  if created[1] then
    index:need_room(call.quota, unpack(created))
  end

  for position, state in ipairs(states) do
    if all_free then
      limiter.take(state, now, call.limits[position].cost or 1)
    end
    if all_free or state.revised and state.expires_ms then
      limiter.write(state, index)
    end
    result.limits[position].remaining = limiter.remaining(state)
    result.limits[position].overridden = state.override and true
    result.limits[position].resets_at = state.ends
  end
  replay.remember(all_free and call.replay_id or nil, result)
  return result
end)
