-- An execution: a hash of its activities, and a summary in a hash that the tenant's executions share.
--
-- The summary is kept apart, so that its share of the tenant's totals is still known once the hash
-- has expired. An execution exists only while it has both.
local calls = require("core.calls")
local clock = require("core.clock")
local digits = require("core.digits")
local follow_up = require("execution.lib.follow_up")
local stored = require("execution.lib.stored")
local tenant = require("core.tenant")
local to_json = require("core.to_json")

local KEPT_SECONDS = 7 * 86400
local MOST_PER_EXECUTION = 1000
local MOST_ACTIVITIES = 200000
local MOST_BYTES = 256 * 1024 * 1024
local EVICTED_AT_ONCE = 200

---@class Summary
---@field definition_id string|nil
---@field status string|nil     nil until it is first stored
---@field created_at number
---@field updated_at number
---@field activities integer
---@field bytes integer
---@field counts table<string, integer>  activities by status

---@class Execution
---@field id string
---@field key string
---@field summary Summary
---@field listed string|nil  its member in `by_status`
local Execution = {}
Execution.__index = Execution

---@param id string
---@param summary Summary
---@return string
local function listing(id, summary)
  return table.concat({ summary.status, digits(summary.created_at), summary.definition_id or "*", id }, " ")
end

---@param id string
---@return Summary|nil
---@return boolean is_damaged
local function read_summary(id)
  local json = redis.call("HGET", tenant.summaries, id)
  local summary = json and stored.summary(json) or nil
  return summary, json and not summary
end

---@param activities integer
---@param bytes integer
local function add_to_totals(activities, bytes)
  if activities ~= 0 then
    redis.call("HINCRBY", tenant.totals, "activities", digits(activities))
  end
  if bytes ~= 0 then
    redis.call("HINCRBY", tenant.totals, "bytes", digits(bytes))
  end
end

--- A damaged summary goes too, so that it never fails the call of another execution that happens to reap it.
---@param id string
local function forget(id)
  local summary = read_summary(id)
  redis.call("ZREM", tenant.idle, id)
  redis.call("HDEL", tenant.summaries, id)
  if summary then
    redis.call("ZREM", tenant.by_status, listing(id, summary))
    add_to_totals(-summary.activities, -summary.bytes)
  end
end

--- Failure outranks throttling, which outranks progress.
---@param summary Summary
---@return string
local function status_of(summary)
  local counts = summary.counts
  if counts.failed or counts.timed_out then
    return "failed"
  elseif counts.throttled then
    return "throttled"
  elseif counts.queued or counts.in_progress then
    return "in_progress"
  end
  return counts.succeeded and "succeeded" or "cancelled"
end

--- The execution, or an empty one. It writes nothing.
---@param id string
---@param key string
---@param definition_id string|nil  the caller's, which must not contradict the execution's
---@return Execution
---@return boolean has_remains  whether half of an earlier execution is left under this id
function Execution.peek(id, key, definition_id)
  local summary, is_damaged = read_summary(id)
  if is_damaged then
    calls.damaged(tenant.summaries, stored.BAD_SUMMARY, id)
  elseif summary then
    -- Fails now if the hash is damaged, before the call has written anything.
    redis.call("HEXISTS", key, "")
  end
  local has_remains = (summary ~= nil) ~= (redis.call("EXISTS", key) == 1)
  summary = not has_remains and summary or nil
  local execution = setmetatable({ id = id, key = key, listed = summary and listing(id, summary) }, Execution)
  summary = summary or { created_at = clock.now, activities = 0, bytes = 0, counts = {} }
  if definition_id and (summary.definition_id or definition_id) ~= definition_id then
    calls.refuse("conflict", "This `execution_id` belongs to the definition `" .. summary.definition_id
      .. "`. Send that `definition_id`, or give the run an id of its own.")
  end
  summary.definition_id = summary.definition_id or definition_id
  execution.summary = summary
  return execution, has_remains
end

--- As `peek`, for a script that changes it. An empty one is stored with its first activity.
---@param id string
---@param key string
---@param definition_id string|nil
---@return Execution
function Execution.open(id, key, definition_id)
  local execution, has_remains = Execution.peek(id, key, definition_id)
  if has_remains then
    forget(id)
    redis.call("UNLINK", key)
  end
  return execution
end

---@param activity_id string
---@return Activity|nil
function Execution:activity(activity_id)
  local json = redis.call("HGET", self.key, "activity:" .. activity_id)
  return json and (stored.activity(json) or calls.damaged(self.key, stored.BAD_ACTIVITY)) or nil
end

---@param activity_id string
---@return Activity
function Execution:need_activity(activity_id)
  return self:activity(activity_id) or calls.refuse("not_found",
    "There is no such activity. Check `execution_id` and `activity_id`; executions are kept for 7 days.")
end

local probed = false

--- Fails if a set that lists activities is damaged, so that no new activity is ever half stored.
local function probe_sets()
  for _, set in ipairs({ tenant.by_status, tenant.idle, tenant.ready, tenant.deadlines, tenant.throttled }) do
    redis.call("ZCARD", set)
  end
  redis.call("SCARD", tenant.queued)
  probed = true
end

--- Makes room for one more activity, at the cost of the executions longest idle.
---@param bytes integer
---@return string|nil  why there is none
function Execution:lack_of_room(bytes)
  if not probed then
    probe_sets()
  end
  if self.summary.activities >= MOST_PER_EXECUTION then
    return string.format("The execution has used %d of its %d activities", MOST_PER_EXECUTION, MOST_PER_EXECUTION)
  end
  return self:make_room(1, bytes)
end

---@param new_activities integer
---@param bytes integer
---@return string|nil  why there is none
function Execution:make_room(new_activities, bytes)
  while true do
    local totals = redis.call("HMGET", tenant.totals, "activities", "bytes")
    local activities, used_bytes = (totals[1] or 0) + 0, (totals[2] or 0) + 0
    if activities + new_activities <= MOST_ACTIVITIES and used_bytes + bytes <= MOST_BYTES then
      return nil
    end
    local oldest = redis.call("ZRANGE", tenant.idle, 0, 1)
    local victim = oldest[1] == self.id and oldest[2] or oldest[1]
    if not victim or victim == self.id or #follow_up.evicted == EVICTED_AT_ONCE then
      return string.format("The tenant has used %d of its %d activities, and %d of its %d bytes of them",
        activities, MOST_ACTIVITIES, used_bytes, MOST_BYTES)
    end
    forget(victim)
    follow_up.evicted[#follow_up.evicted + 1] = victim
  end
end

--- What `lack_of_room` would say of the last of some new activities, if one idle execution makes room enough.
---@param new_activities integer
---@param bytes integer
---@return string|nil
function Execution:would_lack_room(new_activities, bytes)
  local totals = redis.call("HMGET", tenant.totals, "activities", "bytes")
  local is_full = (totals[1] or 0) + new_activities > MOST_ACTIVITIES or (totals[2] or 0) + bytes > MOST_BYTES
  if self.summary.activities + new_activities > MOST_PER_EXECUTION then
    return "The execution has used all of its activities"
  elseif is_full and redis.call("ZCARD", tenant.idle) == 0 then
    return "The tenant has no room for more activities"
  end
end

--- Sets or deletes a field, and counts its bytes. `commit` must follow.
---@param field string
---@param value string|nil
function Execution:put(field, value)
  local before = redis.call("HSTRLEN", self.key, field)
  if value then
    redis.call("HSET", self.key, field, value)
  else
    redis.call("HDEL", self.key, field)
  end
  self.grown = (self.grown or 0) + #(value or "") - before
end

---@param counts table<string, integer>
---@return integer|nil
local function is_pending(counts)
  return counts.queued or counts.throttled or counts.in_progress
end

local committed, went_idle = false, 0

--- Once in a run: forgets executions that have expired, faster than they come, and keeps the shared keys alive.
local function tidy()
  if went_idle > 0 then
    local expired_before, most = digits(clock.now - KEPT_SECONDS * 1e6), 5 * went_idle
    for _, id in ipairs(redis.call("ZRANGE", tenant.idle, "-inf", expired_before, "BYSCORE", "LIMIT", 0, most)) do
      forget(id)
    end
  end
  for _, key in ipairs({ tenant.summaries, tenant.by_status, tenant.idle, tenant.totals }) do
    redis.call("EXPIRE", key, KEPT_SECONDS)
  end
end

--- Stores the summary, after one activity went from one status to another.
---@param from string|nil  nil for a new activity
---@param to string
function Execution:commit(from, to)
  local summary, counts = self.summary, self.summary.counts
  local was_idle = summary.status and not is_pending(counts)
  if from then
    counts[from] = counts[from] > 1 and counts[from] - 1 or nil
  end
  counts[to] = (counts[to] or 0) + 1
  add_to_totals(from and 0 or 1, self.grown)
  summary.activities, summary.bytes = summary.activities + (from and 0 or 1), summary.bytes + self.grown
  summary.status, summary.updated_at, self.grown = status_of(summary), clock.now, nil
  redis.call("HSET", tenant.summaries, self.id, to_json(summary))

  local listed = listing(self.id, summary)
  if listed ~= self.listed then
    redis.call("ZADD", tenant.by_status, 0, listed)
    redis.call("ZREM", tenant.by_status, self.listed or "")
    self.listed = listed
  end
  if not is_pending(counts) then
    redis.call("ZADD", tenant.idle, clock.now_text, self.id)
    went_idle = went_idle + 1
  elseif was_idle then
    redis.call("ZREM", tenant.idle, self.id)
  end
  redis.call("EXPIRE", self.key, KEPT_SECONDS)
  if not committed then
    committed = true
    calls.finally(tidy)
  end
end

return Execution
