#!lua flags=allow-oom
-- Shows that Redis accepts writes, without the cost of one. Redis refuses to start a script that lacks
-- the no-writes flag on a replica, after a failed write to disk, and below min-replicas-to-write.
--
-- Call keys  any key of this node, since some servers refuse a script that names none
-- Result     true
local calls = require("core.calls")

return calls.each(function()
  return true
end)
