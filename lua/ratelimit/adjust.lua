#!lua flags=allow-oom
-- Charges slots, or gives them back, once a call's true cost is known. Promised slots keep their times.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    by, periods?, replay_id?
-- Result       adjusted, replayed, remaining?, resets_at?
local calls = require("core.calls")
local Index = require("core.index")
local limiter = require("ratelimit.lib.limiter")
local replay = require("core.replay")
local settle = require("ratelimit.lib.settle")
local signal = require("core.signal")

local index = Index.shared("ratelimit")

return calls.each(function(call, key, window_key)
  return replay.once(call.replay_id, function()
    local state = limiter.read(key, window_key)
    if not state then
      return { adjusted = false }
    elseif call.by > 0 then
      settle.charge(state, call.by)
    elseif call.by < 0 then
      settle.refund(state, -call.by)
      -- A held `acquire-all` may fit now.
      signal(key)
    end
    limiter.write(state, index)
    return { adjusted = true, remaining = limiter.remaining(state), resets_at = state.ends }
  end)
end)
