#!lua flags=allow-oom
-- Gives back the quota of keys that were removed behind Weir's back, if they are still gone.
--
-- Call keys  the family's index keys, then the missing keys
-- Arguments  family, members (one for each key)
local calls = require("core.calls")
local Index = require("core.index")

return calls.each(function(call, quota_key, by_expiry, by_name, ...)
  local index = Index.new(call.family, quota_key, by_expiry, by_name)
  for position, key in ipairs({ ... }) do
    if redis.call("EXISTS", key) == 0 then
      index:remove(call.members[position])
    end
  end
end)
