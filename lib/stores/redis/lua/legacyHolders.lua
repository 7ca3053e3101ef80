-- Reads a page of the holders of a lock in format 1. KEYS are the lock's name and its set of
-- leases; ARGV is an offset and a count. Returns { record, time left } for each.
local kind = redis.call('TYPE', KEYS[1]).ok
if kind == 'string' and redis.call('STRLEN', KEYS[1]) < 1024 then
  return { { redis.call('GET', KEYS[1]), redis.call('PTTL', KEYS[1]) } }
end
if kind ~= 'hash' or redis.call('TYPE', KEYS[2]).ok ~= 'zset' then return {} end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local leases = redis.call('ZRANGE', KEYS[2], ARGV[1], ARGV[1] + ARGV[2] - 1, 'WITHSCORES')
local holders = {}
for i = 1, #leases, 2 do
  holders[#holders + 1] = { redis.call('HGET', KEYS[1], leases[i]) or '', leases[i + 1] - now }
end
return holders
