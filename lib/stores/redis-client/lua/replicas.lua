-- Returns how many replicas a primary with neither Sentinel nor Cluster must have. The count is
-- kept in KEYS[1], so that a process that starts after a loss knows of it too.
local server, assumed = ARGV[1], ARGV[2]
local present, online, silentFor, delay = ARGV[3] + 0, ARGV[4] + 0, ARGV[5] + 0, ARGV[6] + 0
local stored = redis.call('GET', KEYS[1])
local storedServer, expected, missedAt = string.match(stored or '', '^(%S+) (%d+) (%d+)$')
if storedServer ~= server then expected, missedAt = assumed, 0 end
expected, missedAt = tonumber(expected), tonumber(missedAt)

if present >= expected then
  -- A replica that still copies the data may be listed twice, so it does not raise the count.
  expected, missedAt = math.max(expected, online), 0
else
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  if missedAt == 0 then missedAt = now - silentFor end
  if now - missedAt >= delay then expected, missedAt = online, 0 end
end

local state = string.format('%s %d %d', server, expected, missedAt)
if state ~= stored then
  -- Redis lets a script write when out of memory only once it has deleted something.
  redis.call('DEL', KEYS[1])
  redis.call('SET', KEYS[1], state)
end
return expected
