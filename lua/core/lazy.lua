--- Stands in for an object that most calls never need, and makes it when one of its methods is first called.
--- Redis runs a script from its first line every time, so even defining a helper's functions has a price.
---@generic T
---@param make fun(): T
---@return T
return function(make)
  return setmetatable({}, {
    __index = function(stand_in, name)
      local made = make()
      for field, value in pairs(made) do
        stand_in[field] = value
      end
      return setmetatable(stand_in, getmetatable(made))[name]
    end,
  })
end
