#!lua flags=allow-oom
-- Deletes the hash of an execution that made room, unless its id is in use again.
--
-- Shared keys  the ledger
-- Call keys    the execution
-- Arguments    execution_id
local calls = require("lib.calls")
local ledger = require("lib.ledger")

return calls.each(function(call, key)
  if redis.call("HEXISTS", ledger.summaries, call.execution_id) == 0 then
    redis.call("UNLINK", key)
  end
end)
