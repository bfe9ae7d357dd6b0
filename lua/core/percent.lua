-- Percent-encoding, by which an index's member reaches the replica and comes back even if it is not UTF-8.
local percent = {}

---@param bytes string
---@return string
function percent.encode(bytes)
  return (bytes:gsub("[%%\128-\255]", function(byte) return string.format("%%%02X", byte:byte()) end))
end

---@param text string
---@return string
function percent.decode(text)
  return (text:gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end))
end

return percent
