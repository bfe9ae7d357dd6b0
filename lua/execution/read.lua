#!lua flags=no-writes
-- Reads the activities of some executions, as far as one short run gets.
--
-- Call keys  the executions
-- Arguments  fields? (those of the first execution that the run before left)
-- Result     read (for each execution that it reached, the activities as JSON), left (fields of the last of them)
local calls = require("core.calls")

local MOST_ACTIVITIES, MOST_BYTES = 300, 256 * 1024

return calls.each(function(call, ...)
  local read, left, count, bytes = {}, {}, 0, 0
  local function is_spent()
    return count >= MOST_ACTIVITIES or bytes >= MOST_BYTES
  end
  for position, key in ipairs({ ... }) do
    local fields = position == 1 and call.fields or redis.pcall("HKEYS", key)
    if fields.err and not fields.err:find("^WRONGTYPE") then
      error(fields)
    end
    -- A key of the wrong type counts as one activity that cannot be read.
    local activities = { fields.err and "" }
    for _, field in ipairs(fields) do
      local is_activity = field:find("^activity:")
      if is_activity and is_spent() then
        left[#left + 1] = field
      elseif is_activity then
        local json = redis.call("HGET", key, field) or nil
        activities[#activities + 1], count, bytes = json, count + 1, bytes + #(json or "")
      end
    end
    read[position] = activities
    if is_spent() then
      break
    end
  end
  return { read = read, left = left }
end)
