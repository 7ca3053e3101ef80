-- Reads one page of the hash, with the time that its leases are measured against.
local time = redis.call('TIME')
local page = redis.call('HSCAN', KEYS[1], ARGV[1], 'MATCH', ARGV[2], 'COUNT', 500)
return { time[1] * 1000 + math.floor(time[2] / 1000), page[1], page[2] }
