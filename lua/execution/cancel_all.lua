#!lua flags=allow-oom
-- Cancels some of the activities of a bulk call. `lib/bulk.lua` has the keys, arguments and result.
-- An item also has `topic`.
local bulk = require("execution.lib.bulk")
local recover = require("execution.lib.recover")

return bulk(function(execution, state, item, call)
  if not recover.may_cancel(state) then
    return "status"
  end
  recover.cancel(execution, state, call.change, item.topic)
  return "changed"
end)
