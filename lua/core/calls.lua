-- The calling convention of every script: a list of calls in, a list of results out.
--
-- KEYS     the keys that all calls share, then each call's own
-- ARGV[1]  MessagePack: the number of shared keys, then for each call its number of keys and its arguments
-- ARGV[2]  the names of the shared keys, which `core/tenant.lua` reads
--
-- MessagePack gives arguments and results names, and keeps every digit of a timestamp.
local calls = {}

local finishers = {}

--- Ends the current call with one of Weir's errors. Scripts do not roll back: refuse before writing.
---@param code "quota_exceeded"|"conflict"|"not_found"|"forbidden"
---@param detail string
function calls.refuse(code, detail)
  error({ code, detail })
end

--- Runs `finish` after the last call, for bookkeeping that all of the calls can share.
---@param finish fun()
function calls.finally(finish)
  finishers[#finishers + 1] = finish
end

--- Decides each call in order. One that fails does so alone.
---@param decide fun(call: table, ...: string): any  is given a call's arguments and its own keys
---@return table results  for each call, MessagePack or `{code, detail}`
function calls.each(decide)
  local list = cmsgpack.unpack(ARGV[1])
  local results, last_key = {}, list[1]
  -- A call without arguments leaves a hole in the list, so `#list` cannot be trusted.
  for position = 2, table.maxn(list), 2 do
    local first_key = last_key + 1
    last_key = last_key + list[position]
    local ok, result = pcall(decide, list[position + 1], unpack(KEYS, first_key, last_key))
    if ok then
      result = cmsgpack.pack(result)
    elseif type(result) ~= "table" or result.err then
      result = { "unavailable", type(result) == "table" and result.err or result }
    end
    results[position / 2] = result
  end
  for position = #finishers, 1, -1 do
    finishers[position]()
  end
  return results
end

return calls
