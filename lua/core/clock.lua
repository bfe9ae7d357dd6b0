-- Redis's clock, read once, so that every call in a script is decided at the same instant.
local time = redis.call("TIME")
local now = time[1] * 1e6 + time[2]

return { now = now, now_ms = math.floor(now / 1000), now_text = time[1] .. string.format("%06d", time[2]) }
