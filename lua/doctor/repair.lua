#!lua flags=allow-oom
-- Mends what `check.lua` would find, in the step that finds it, so that no other write comes between.
-- It changes only the counter and the indexes. Keys, arguments and result are those of `check.lua`.
local calls = require("core.calls")
local drift = require("doctor.lib.drift")
local Index = require("core.index")

return calls.each(function(call, quota_key, by_expiry, by_name, ...)
  local index = Index.new(call.family, quota_key, by_expiry, by_name)
  local found = drift.find(index, call, { ... }, function(member, expires_ms)
    if expires_ms then
      index:put(member, expires_ms < math.huge and expires_ms or nil)
    else
      index:remove(member)
    end
  end)
  if found.counter or found.members[1] then
    -- Has the indexes' expiry set afresh, since one of them may be new.
    redis.call("HDEL", quota_key, call.family .. "_until_ms")
    index:touch()
  end
  return found
end)
