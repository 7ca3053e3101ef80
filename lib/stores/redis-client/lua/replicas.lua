-- Returns how many replicas a primary with neither Sentinel nor Cluster must have. The count is
-- kept in KEYS[1], so that a process that starts after a loss knows of it too.
local server, present, assumed, delay = ARGV[1], tonumber(ARGV[2]), ARGV[3], tonumber(ARGV[4])
local silentFor = tonumber(ARGV[5])
local stored = redis.call('GET', KEYS[1])
local storedServer, expected, missedAt = string.match(stored or '', '^(%S+) (%d+) (%d+)$')
if storedServer ~= server then expected, missedAt = assumed, 0 end
expected, missedAt = tonumber(expected), tonumber(missedAt)

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
if missedAt == 0 then missedAt = now - silentFor end
if present >= expected or now - missedAt >= delay then expected, missedAt = present, 0 end

local state = string.format('%s %d %d', server, expected, missedAt)
if state ~= stored then
  -- Redis lets a script write when out of memory only once it has deleted something.
  redis.call('DEL', KEYS[1])
  redis.call('SET', KEYS[1], state)
end
return expected
