#!lua flags=no-writes
-- Shows that Redis runs scripts, which a PING would not.
local calls = require("core.calls")

return calls.each(function()
  return true
end)
