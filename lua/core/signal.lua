--- Tells every replica's listeners on `topic`. A signal can be lost, so it only says "look again".
---@param topic string
---@param payload string|nil
return function(topic, payload)
  redis.pcall("PUBLISH", "weir:signals", topic .. "\n" .. (payload or ""))
end
