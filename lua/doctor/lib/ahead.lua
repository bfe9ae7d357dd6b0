-- Finds, and moves back, what was written while Redis's clock was ahead. Times are microseconds.
--
-- Reservations and pauses lie in the future too. So a time counts as wrong only where no call can explain it.
local budget = require("ratelimit.lib.budget")
local clock = require("core.clock")
local digits = require("core.digits")
local limiter = require("ratelimit.lib.limiter")

-- A clock that is set back by less than this has put itself right before anyone could repair it.
local SLACK = 1e6
local HITS_EXAMINED, HITS_MOVED_AT_ONCE = 20, 500
local now = clock.now

local ahead = {}

--- Gives a bounded number of hits an earlier time. They keep their order, and still count for a whole window.
---@param key string
---@param from number  the time of the first
---@param to number
---@return boolean more  whether some are left
local function move_hits(key, from, to)
  local hits = redis.call("ZRANGE", key, digits(from), "+inf", "BYSCORE", "LIMIT", 0, HITS_MOVED_AT_ONCE)
  for _, hit in ipairs(hits) do
    redis.call("ZADD", key, digits(to), hit)
  end
  return #hits == HITS_MOVED_AT_ONCE
end

---@alias Examine fun(key: string, repair: boolean, ...): boolean, boolean|nil  is it ahead, and is more left to move

--- The window of a throttle or a `rateLimit` takes no reservations.
---@type Examine
function ahead.window(key, repair)
  local is_ahead = redis.call("ZCOUNT", key, digits(now + SLACK), "+inf") > 0
  return is_ahead, is_ahead and repair and move_hits(key, now + 1, now)
end

--- A reservation is at the time of the hit before it, or one `every` after an earlier hit.
---@param state Limiter
---@param explained number  the meter time up to which anything may be real
---@return number|nil  the time of the first hit that is no reservation
---@return number|nil  the time of the last reservation before it
local function first_stray_hit(state, explained)
  local key, real = state.window.key, nil
  for _ = 1, HITS_EXAMINED do
    local hit = state.window:hit("(" .. digits(real or explained), "+inf", "BYSCORE", "LIMIT", 0, 1, "WITHSCORES")
    if not hit then
      return nil
    elseif redis.call("ZCOUNT", key, digits(hit.at - state.every), digits(hit.at - state.every)) == 0 then
      local before = state.window:hit("(" .. digits(hit.at), "-inf", "BYSCORE", "REV", "LIMIT", 0, 1, "WITHSCORES")
      return hit.at, before and before.at
    end
    real = hit.at
  end
end

--- A pause that was asked for under the wrong clock begins again now, for at most the length that it had left.
---@param state Limiter
local function restart_pause(state)
  state.paused_until = now + math.max(math.min(state.shift, state.paused_until - state.revision), 0)
  redis.call("HSET", state.key, "paused_until_us", digits(state.paused_until))
end

--- A calendar limiter whose period has not begun. Its count moves to the period that holds now.
---@type Examine
local function calendar_limiter(key, repair, index)
  local state = budget.stored(key)
  local stray, stray_pause = state.opens > now + SLACK, state.paused_at > now + SLACK
  if repair and stray_pause then
    budget.pause_until(state, now + math.max(state.paused_until - state.paused_at, 0))
  end
  if repair and stray then
    state.opens, state.ends, state.booked, state.created = now, 0, nil, now
  end
  if repair and (stray or stray_pause) then
    budget.write(state, index)
  end
  return stray or stray_pause
end

--- A repaired limiter counts its last calls as made just now, so it grants no fresh burst.
---@type Examine
function ahead.limiter(key, repair, window_key, index)
  if redis.call("HEXISTS", key, "calendar") == 1 then
    return calendar_limiter(key, repair, index)
  end
  local state = limiter.read(key, window_key)
  if not state then
    return false
  end
  -- A pause stops the meter, which is never ahead of the clock.
  local stray_pause = state.paused_until - state.shift > now + SLACK
  local revised_ahead = state.revision + 0 > now + SLACK
  if not (stray_pause or revised_ahead or limiter.field(state, "noted_revision") == state.revision + 0) then
    -- An older Weir revised it last, and left no note of the slots that were promised by then.
    return false
  elseif stray_pause and repair then
    restart_pause(state)
  end
  local meter, reached = limiter.meter_time(state), limiter.field(state, "reached_us") or 0
  local promised = not revised_ahead and limiter.field(state, "promised_us") or 0
  local explained = math.max(meter, reached <= now and reached or 0, promised) + SLACK
  local stray, real_before
  if state.window then
    stray, real_before = first_stray_hit(state, explained)
  else
    stray = state.since > explained
  end
  if not (repair and (stray or stray_pause)) then
    return stray_pause or stray and true or false
  end

  if stray and not state.window then
    state.since = meter
    state.spent = math.min(state.spent, math.max(state.depth, limiter.field(state, "largest_cost") or 1))
  elseif stray and move_hits(window_key, stray, math.max(meter, real_before or 0)) then
    return true, true
  end
  if reached > now then
    redis.call("HSET", key, "reached_us", digits(meter))
  end
  redis.call("HDEL", key, "promised_us")
  state.revision, state.revised = clock.now_text, true
  limiter.write(state, index)
  return true
end

--- Audit times only ever rise, and a stream cannot be rewritten in one short step. So this is only reported.
---@type Examine
function ahead.audit(key)
  return (tonumber(redis.pcall("GET", key)) or 0) > now + SLACK
end

return ahead
