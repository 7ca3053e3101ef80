-- Returns when this run of the server starts to vote for new holders, and how far off that is.
-- The first client to meet the run decides, so that no reclaim can come after a new grant.
local marker = KEYS[1] .. '\255run'
local run, uptime, grace = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local knownRun, graceEnd = string.match(redis.call('GET', marker) or '', '^(%S+) (%d+)$')
if knownRun ~= run then
  -- The data of an earlier run took time to load, in which no holder could reach the server.
  graceEnd = string.format('%d', now + grace - (knownRun and 0 or uptime))
  redis.call('SET', marker, run .. ' ' .. graceEnd)
end
return { tonumber(graceEnd), graceEnd - now }
