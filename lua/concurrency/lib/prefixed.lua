--- Names the fields that a semaphore's hash keeps for some permits or waiters.
---@param prefix string
---@param ids string[]
---@return string ...
return function(prefix, ids)
  local names = {}
  for position, id in ipairs(ids) do
    names[position] = prefix .. id
  end
  return unpack(names)
end
