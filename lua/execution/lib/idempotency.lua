-- Markers that make a dispatch a duplicate, and the activity behind each.
--
-- A marker is a member `<kind> <key>` of a sorted set, scored by its end. A hash has the same names, each with
-- `<end> <execution_id> <activity_id>` and any output, joined by tabs. Older replicas write only the set, so
-- a name in the hash counts only while its end is the marker's.
local clock = require("core.clock")
local digits = require("core.digits")
local tenant = require("core.tenant")

-- An activity clears its own `pending` marker when it ends. This expiry is for one that was deleted by hand.
local KEPT_SECONDS = 7 * 86400
local MOST = 1000000
-- Past this many markers, new ones name no activity, which bounds the hash at about 260 MiB.
local MOST_NAMED = 200000
local REAPED_AT_ONCE = 20

local markers, originals = tenant.idempotency, tenant.originals

local idempotency = {}

---@alias Marker
---| "pending"    # the action is queued, throttled or running on this target
---| "started"    # it started on this target within its window
---| "delivered"  # a source's delivery has queued it

---@class Original
---@field execution_id string
---@field activity_id string
---@field output string|nil

---@param marker Marker
---@param key string
---@return number|nil ends  nil if there is no such marker
function idempotency.has(marker, key)
  local ends = tonumber(redis.call("ZSCORE", markers, marker .. " " .. key)) or 0
  return ends > clock.now and ends or nil
end

---@param marker Marker
---@param key string
---@return Original|nil
function idempotency.original(marker, key)
  local stored = redis.call("HGET", originals, marker .. " " .. key) or ""
  local ends, execution_id, activity_id, output = stored:match("^(%d+)\t([^\t]+)\t([^\t]+)(.*)$")
  if ends and tonumber(ends) == idempotency.has(marker, key) then
    return { execution_id = execution_id, activity_id = activity_id, output = output:match("^\t(.*)$") }
  end
end

---@return boolean
function idempotency.has_room()
  return redis.call("ZCARD", markers) < MOST or redis.call("ZCOUNT", markers, "-inf", clock.now_text) > 0
end

---@param ... string  `<kind> <key>`
local function remove(...)
  redis.call("ZREM", markers, ...)
  redis.call("HDEL", originals, ...)
end

---@param marker Marker
---@param key string
---@param original Original
---@param lasts number|nil  microseconds
function idempotency.set(marker, key, original, lasts)
  local lapsed = redis.call("ZRANGE", markers, "-inf", clock.now_text, "BYSCORE", "LIMIT", 0, REAPED_AT_ONCE)
  if lapsed[1] then
    remove(unpack(lapsed))
  end
  local name, ends = marker .. " " .. key, digits(clock.now + (lasts or KEPT_SECONDS * 1e6))
  redis.call("ZADD", markers, ends, name)
  redis.call("EXPIRE", markers, KEPT_SECONDS)
  if redis.call("ZCARD", markers) <= MOST_NAMED then
    redis.call("HSET", originals, name, table.concat({ ends, original.execution_id, original.activity_id }, "\t"))
    redis.call("EXPIRE", originals, KEPT_SECONDS)
  end
end

---@param marker Marker
---@param key string
---@param activity_id string
---@return boolean
function idempotency.belongs_to(marker, key, activity_id)
  return (idempotency.original(marker, key) or {}).activity_id == activity_id
end

--- Lets the duplicates of an activity see its output, if the marker is still that activity's.
---@param marker Marker
---@param key string
---@param activity_id string
---@param output string
function idempotency.add_output(marker, key, activity_id, output)
  if idempotency.belongs_to(marker, key, activity_id) then
    local name = marker .. " " .. key
    redis.call("HSET", originals, name, redis.call("HGET", originals, name) .. "\t" .. output)
  end
end

---@param marker Marker
---@param key string
function idempotency.clear(marker, key)
  remove(marker .. " " .. key)
end

return idempotency
