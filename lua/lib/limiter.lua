-- A limiter: its hash, and the meter behind it, which is GCRA or, for `strict`, a sliding window.
--
-- The meter runs on a clock of its own, `shift` behind Redis's. A pause stops that clock, and so
-- moves every promised slot at once, however many there are. Times given out are Redis's.
local calls = require("lib.calls")
local clock = require("lib.clock")
local digits = require("lib.digits")
local gcra = require("lib.gcra")
local Index = require("lib.index")
local marks = require("lib.marks")
local Window = require("lib.window")

local IDLE = 5 * 60e6
-- Expiry moves in steps, so that most calls touch neither the TTL nor the index.
local EXPIRY_STEP = 60e6
local now = clock.now

local limiter = {}

---@class Limiter: Bucket
---@field key string
---@field window Window|nil      the meter of a strict limiter
---@field shift number
---@field paused_until number
---@field reached number         the furthest that its clock had run before it was set back
---@field shortest number|nil    the shortest turn of any rate that it has had
---@field largest_cost integer
---@field revision integer       rises with every change of rate and every pause
---@field expires_ms number|nil  nil until it is stored
---@field revised boolean|nil    whether its revision is not yet stored

---@param key string
---@param window_key string|nil  needed if it is strict
---@return Limiter|nil
function limiter.read(key, window_key)
  local stored = redis.call("HMGET", key, "limit", "every", "tolerance", "since_us", "spent", "expires_at_ms",
    "shift_us", "paused_until_us", "revision", "reached_us", "largest_cost", "shortest_turn_us")
  if not stored[1] then
    return nil
  end
  local state = {
    key = key,
    limit = tonumber(stored[1]),
    every = math.floor(stored[2] * 1e6 + 0.5),
    tolerance = stored[3],
    since = tonumber(stored[4]),
    spent = tonumber(stored[5]),
    expires_ms = tonumber(stored[6]),
    shift = stored[7] and tonumber(stored[7]) or 0,
    paused_until = stored[8] and tonumber(stored[8]) or 0,
    revision = stored[9] or "0",
    reached = stored[10] and tonumber(stored[10]) or 0,
    largest_cost = stored[11] and tonumber(stored[11]) or 1,
    shortest = stored[12] and tonumber(stored[12]) or nil,
  }
  state.window = state.tolerance == "strict" and Window.new(window_key, state) or nil
  return state
end

---@param state Limiter
---@return number
local function meter_time(state)
  return math.max(now, state.paused_until) - state.shift
end

--- How long a call keeps its place from the next.
---@param state Limiter
---@return number
local function turn(state)
  return state.window and state.every or state.every / state.limit
end

---@param state Limiter
---@return number
local function shortest_turn(state)
  return math.min(math.floor(turn(state)), state.shortest or math.huge)
end

---@param state Limiter
local function revise(state)
  state.revision, state.revised = digits(state.revision + 1), true
end

--- The limiter at the rate that the call asks for: a new one, or the stored one, changed if need be.
---@param rate {limit: integer, every: number, tolerance: string}
---@param key string
---@param window_key string|nil
---@return Limiter
function limiter.at_rate(rate, key, window_key)
  local state, strict = limiter.read(key, window_key), rate.tolerance == "strict"
  if not state then
    -- Revisions start from the clock, so that they never match those of a deleted limiter.
    state = {
      key = key, since = now, spent = 0, shift = 0, paused_until = 0, reached = 0, largest_cost = 1, revision = now,
    }
    if strict then
      redis.call("UNLINK", window_key)
    end
  elseif state.limit == rate.limit and state.every == rate.every and state.tolerance == rate.tolerance then
    return state
  elseif strict ~= (state.tolerance == "strict") then
    calls.refuse("conflict", "The limiter `" .. key:match("[^:]*$") .. "` is `" .. state.tolerance
      .. "`, and cannot change to or from `strict`. Delete it first, or use another key.")
  elseif not strict then
    gcra.change(state, rate, meter_time(state))
  end
  state.limit, state.every, state.tolerance = rate.limit, rate.every, rate.tolerance
  state.window = strict and Window.new(window_key, rate) or nil
  revise(state)
  return state
end

---@param state Limiter
---@param cost integer
---@return number
function limiter.next_slot(state, cost)
  local at = meter_time(state)
  return state.shift + (state.window and state.window:next_slot(at, cost) or gcra.next_slot(state, at, cost))
end

--- Refuses the call if the tenant's windows could not hold one more mark.
---@param state Limiter
---@param marks_key string|nil
function limiter.need_mark(state, marks_key)
  if state.window and not marks.have_room(marks_key) then
    calls.refuse("quota_exceeded", string.format("The tenant's sliding windows have used %d of their %d calls. "
      .. "Use `smooth` or `bursty` for the busiest limiters.", marks.MOST, marks.MOST))
  end
end

--- Takes the slot that `next_slot` offered.
---@param state Limiter
---@param slot number
---@param cost integer
---@param marks_key string|nil
function limiter.take(state, slot, cost, marks_key)
  if state.window then
    state.window:take(meter_time(state), slot - state.shift, cost)
    state.spent = state.spent + cost
    marks.count(marks_key, slot + state.every)
  else
    gcra.take(state, meter_time(state), cost)
    if cost > state.largest_cost then
      state.largest_cost = cost
      redis.call("HSET", state.key, "largest_cost", digits(cost))
    end
  end
end

--- Undoes the last `take`.
---@param state Limiter
---@param cost integer
function limiter.give_back(state, cost)
  state.spent = state.spent - cost
  if state.window then
    redis.call("ZPOPMAX", state.window.key)
  end
end

--- How many calls would pass at once.
---@param state Limiter
---@return integer
function limiter.remaining(state)
  if now < state.paused_until then
    return 0
  elseif not state.window then
    return gcra.remaining(state, now - state.shift)
  end
  local is_free = limiter.next_slot(state, 1) <= now
  return is_free and state.limit - state.window:used(now - state.shift) or 0
end

---@param state Limiter
---@return number last_slot  the latest that it has given out, or about then
---@return number refilled   when it will be as good as new
function limiter.horizon(state)
  if not state.window then
    return gcra.last_promised(state) + state.shift, gcra.refilled_at(state) + state.shift
  end
  local newest = state.window:from_end(1)
  local last_slot = newest and newest.at + state.shift or 0
  return last_slot, last_slot + state.every
end

--- Lets nobody pass until `ends`, and moves the slot at `from` there, with all the others in step.
---@param state Limiter
---@param from number
---@param ends number
function limiter.postpone(state, from, ends)
  state.reached = math.max(state.reached, meter_time(state))
  state.shift, state.paused_until = state.shift + ends - from, ends
  revise(state)
end

--- When a missed slot can be used without crowding those who may have passed in its place.
---@param state Limiter
---@param slot number
---@return number
function limiter.clear_of_others(state, slot)
  local late = math.max(state.reached, meter_time(state)) + state.shift - slot
  if late < shortest_turn(state) then
    return now
  end
  local _, refilled = limiter.horizon(state)
  return math.min(now + math.ceil(turn(state) * state.largest_cost), refilled)
end

--- Pauses overlap rather than add up, and leave at most one slot in hand for when they end.
---@param state Limiter
---@param ends number
function limiter.pause(state, ends)
  local from = math.max(now, state.paused_until)
  if ends > from then
    if not state.window then
      gcra.drain(state, meter_time(state))
    end
    limiter.postpone(state, from, ends)
  end
end

---@param state Limiter
---@param index Index
function limiter.write(state, index)
  local key = state.key
  redis.call("HSET", key, "since_us", digits(state.since), "spent", digits(state.spent))
  if state.revised then
    redis.call("HSET", key, "limit", digits(state.limit), "every", string.format("%.14g", state.every / 1e6),
      "tolerance", state.tolerance, "revision", state.revision, "shortest_turn_us", digits(shortest_turn(state)))
    if state.shift > 0 then
      redis.call("HSET", key, "shift_us", digits(state.shift), "paused_until_us", digits(state.paused_until),
        "reached_us", digits(state.reached))
    end
  end
  local last_slot, refilled = limiter.horizon(state)
  local needed_until = math.max(math.max(last_slot, now, state.paused_until) + IDLE, refilled)
  local expires_ms = math.ceil(needed_until / EXPIRY_STEP) * EXPIRY_STEP / 1000
  if expires_ms ~= state.expires_ms then
    redis.call("HSET", key, "expires_at_ms", digits(expires_ms))
    redis.call("PEXPIREAT", key, digits(expires_ms))
    index:put(Index.member(key), expires_ms)
  end
  if state.window then
    redis.call("PEXPIREAT", state.window.key, digits(expires_ms))
  end
end

return limiter
