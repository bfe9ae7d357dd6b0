-- Tells why a script failed: a key is damaged, or Redis refused a command. Only the second is worth a retry.
local layout = require("core.layout")

-- The errors that a stored value can cause. Any other, such as OOM, READONLY or NOPERM, is Redis's own.
local CAUSED_BY_VALUES = {
  "^WRONGTYPE",
  "^@?user_script:", -- Lua's own, as for arithmetic on text that is no number
  "^ERR .* is not an? ",
  "^ERR .*overflow",
  "^ERR invalid expire time",
  "^ERR .*arguments must be strings",
}

local failure = {}

---@param problem string|table  what `pcall` caught
---@return boolean
function failure.is_damage(problem)
  if type(problem) == "table" and not problem.err then
    return problem[1] == "damaged"
  end
  for _, pattern in ipairs(CAUSED_BY_VALUES) do
    if (problem.err or problem):find(pattern) then
      return true
    end
  end
  return false
end

--- Redis's errors do not name the key, so this looks at each key that the call could have touched.
---@param problem string|{err: string}
---@param own_keys string[]
---@param shared integer  how many of KEYS all calls share
---@return table result  as `calls.each` gives it
function failure.explain(problem, own_keys, shared)
  local message = problem.err or problem
  if not failure.is_damage(problem) then
    return { "unavailable", message }
  end
  for _, keys in ipairs({ own_keys, { unpack(KEYS, 1, shared) } }) do
    for _, key in ipairs(keys) do
      local why, field = layout.fault(key)
      if why then
        return { "damaged", why, key, field }
      end
    end
  end
  return { "damaged", message, own_keys[1] }
end

return failure
