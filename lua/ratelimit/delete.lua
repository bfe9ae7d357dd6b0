#!lua flags=allow-oom
-- Deletes a limiter, and gives its quota back. Slots that it has promised stand.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    record?
-- Result       done, replayed
local calls = require("lib.calls")
local Index = require("lib.index")
local Replay = require("lib.replay")

local index = Index.new("ratelimit", KEYS[1], KEYS[2], KEYS[3])
local replay = Replay.new(KEYS[4], KEYS[5])

return calls.each(function(call, key, window_key)
  return replay:once(call.record, function()
    index:remove(Index.member(key))
    return { done = redis.call("UNLINK", key, window_key) > 0 }
  end)
end)
