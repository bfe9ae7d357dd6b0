--- Tells every replica's listeners on `topic`. A signal only saves time: each listener also has a timer.
---@param topic string
---@param payload string|nil
return function(topic, payload)
  redis.pcall("PUBLISH", "weir:signals", topic .. "\n" .. (payload or ""))
end
