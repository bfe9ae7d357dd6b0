#!lua flags=allow-oom
-- Deletes a limiter, even a damaged one, and gives its quota and hits back. Slots that it has promised stand.
--
-- Shared keys  the tenant's ratelimit keys
-- Call keys    the limiter, its window
-- Arguments    change?, replay_id?
-- Result       done, replayed
local calls = require("core.calls")
local changes = require("core.changes")
local hits = require("ratelimit.lib.hits")
local Index = require("core.index")
local replay = require("core.replay")
local signal = require("core.signal")

local index = Index.shared("ratelimit")

return calls.each(function(call, key, window_key)
  return replay.once(call.replay_id, function()
    index:remove(Index.member(key))
    hits.give_back(key)
    local done = redis.call("UNLINK", key, window_key) > 0
    if done then
      signal(key)
      changes.log(call.change)
    end
    return { done = done }
  end)
end)
