-- The keys that every script about executions shares, and what such a script hands back to its replica.
local calls = require("lib.calls")

local ledger = {
  tenant = KEYS[1]:match("{(.-)}"),
  summaries = KEYS[1], -- hash: execution id -> summary as JSON
  by_status = KEYS[2], -- sorted set of `<status> <created> <definition> <execution id>`
  idle = KEYS[3], -- sorted set of executions with nothing pending, by last change
  totals = KEYS[4], -- hash of counters
  ready = KEYS[5], -- sorted set of references, by when a worker may try them
  deadlines = KEYS[6], -- sorted set of references, by when they are overdue
  queued = KEYS[7], -- set of references
  throttled = KEYS[8], -- sorted set of references, by name and so by action
  idempotency = KEYS[9], -- sorted set of `pending <key>` and `started <key>`, by expiry
  runs = KEYS[10], -- audit stream
  refusals = KEYS[11], -- audit stream
  last_event = KEYS[12], -- the time of the newest event in either stream
  marks = KEYS[13],
  results = KEYS[14],
  results_by_expiry = KEYS[15],
}

--- As `calls.each`. With its result a call gets the audit events to print, and the ids of executions
--- that made room, whose keys the script could not delete since they were not declared.
---@param decide fun(call: table, ...: string): any
---@return table
function ledger.each(decide)
  return calls.each(function(call, ...)
    ledger.events, ledger.evicted = {}, {}
    local ok, result = pcall(decide, call, ...)
    if ok then
      return { result = result, events = ledger.events, evicted = ledger.evicted }
    elseif ledger.evicted[1] and type(result) == "table" and not result.err then
      return { refusal = result, events = ledger.events, evicted = ledger.evicted }
    end
    error(result, 0)
  end)
end

return ledger
