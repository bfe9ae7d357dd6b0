--- A number as text with every digit. `tostring` and `..` keep 14, too few for epoch microseconds.
---@param number number
---@return string
return function(number)
  if number % 1 ~= 0 then
    return string.format("%.17g", number)
  end
  -- "%d" is much faster, but has only 32 bits on some machines.
  return string.format(number < 2 ^ 31 and number > -2 ^ 31 and "%d" or "%.0f", number)
end
