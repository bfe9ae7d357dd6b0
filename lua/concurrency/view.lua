#!lua flags=no-writes
-- Reads a semaphore.
--
-- Call keys  the semaphore's
-- Result     nil, or limit, held, waiting
local calls = require("core.calls")
local Semaphore = require("concurrency.lib.semaphore")

return calls.each(function(_, key, permits, line, ...)
  calls.check(key)
  calls.check(line)
  local semaphore = Semaphore.open(key, permits, line, ...)
  return semaphore.limit and {
    limit = semaphore.limit,
    held = Semaphore.live(semaphore.permits),
    waiting = Semaphore.live(semaphore.alive),
  }
end)
