local digits = require("core.digits")

--- JSON that keeps every digit of a number, which cjson.encode does not.
---@param value table|string|number|boolean
---@return string
local function to_json(value)
  if type(value) == "number" then
    return digits(value)
  elseif type(value) ~= "table" then
    return cjson.encode(value)
  end
  local parts = {}
  if value[1] ~= nil then
    for position, item in ipairs(value) do
      parts[position] = to_json(item)
    end
    return "[" .. table.concat(parts, ",") .. "]"
  end
  for name, item in pairs(value) do
    parts[#parts + 1] = cjson.encode(name) .. ":" .. to_json(item)
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

return to_json
