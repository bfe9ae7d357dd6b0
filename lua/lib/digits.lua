--- A number as text with every digit. `tostring` and `..` keep 14, too few for epoch microseconds.
---@param number number
---@return string
return function(number)
  return string.format(number % 1 == 0 and "%.0f" or "%.17g", number)
end
