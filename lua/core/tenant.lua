-- The tenant whose calls this run decides: its `name`, and the keys that all of its calls share.
--
-- The replica names each shared key in ARGV[2], so their order matters to nobody. `src/store/keys.rs`
-- lists the names, and `docs/redis-layout.md` says what each key holds.
---@type table<string, string>
local tenant = { name = KEYS[1]:match("{(.-)}") }

local position = 0
for name in ARGV[2]:gmatch("%S+") do
  position = position + 1
  tenant[name] = KEYS[position]
end

return tenant
