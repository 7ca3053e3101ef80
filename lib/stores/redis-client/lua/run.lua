-- Returns the id in KEYS[1], after replacing it with ARGV[2] if it was ARGV[1].
local id = redis.call('GET', KEYS[1]) or ''
if id ~= ARGV[1] then return id end
redis.call('SET', KEYS[1], ARGV[2])
return ARGV[2]
