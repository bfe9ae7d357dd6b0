-- wrk's script. Arguments: path, body, keys, tenants, one new key in how many (0 for none), salt, pattern?
--
-- Each `KEY` in the body becomes a key. With a pattern, every reply is searched for it, which costs
-- wrk time, so only the warm-up does that.
local threads, prepared, sent = {}, {}, 0
local new_every, salt, before_key, after_key

---@param thread table
function setup(thread)
  threads[#threads + 1] = thread
end

---@param args string[]
function init(args)
  local path, body, keys, tenants = args[1], args[2], tonumber(args[3]), tonumber(args[4])
  new_every, salt, matched = tonumber(args[5]), args[6], 0

  ---@param tenant integer
  ---@param next_key fun(): string
  ---@return string
  local function format(tenant, next_key)
    local headers = { ["Content-Type"] = "application/json", ["Weir-Tenant"] = "t" .. tenant }
    return wrk.format("POST", path, headers, (body:gsub("KEY", next_key)))
  end
  local used = 0
  repeat
    prepared[#prepared + 1] = format(#prepared % tenants, function()
      used = used + 1
      return "k" .. used % keys
    end)
  until used >= keys
  before_key, after_key = format(0, function() return ("@"):rep(#salt + 9) end):match("^(.-)@+(.*)$")

  if args[7] then
    response = function(_, _, reply)
      matched = matched + (reply:find(args[7]) and 1 or 0)
    end
  end
end

---@return string
function request()
  sent = sent + 1
  if new_every > 0 and sent % new_every == 0 then
    return before_key .. salt .. string.format("%09d", sent) .. after_key
  end
  return prepared[sent % #prepared + 1]
end

---@param summary table
---@param latency table
function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"requests": %d, "seconds": %f, "p99_ms": %f, "errors": %d, "matched": %d}',
    summary.requests, summary.duration / 1e6, latency:percentile(99) / 1e3,
    errors.connect + errors.read + errors.write + errors.status + errors.timeout, threads[1]:get("matched")))
end
