-- Returns format 1's fence (KEYS[1]), and the channels that match ARGV[1], which release 0.1.0
-- subscribes to. They are left out where the server will not list them. This is a script since
-- some proxies drop a connection that sends PUBSUB itself.
--
-- ARGV[2] is the fence whose locks have been imported, or "". That one is marked with a name in
-- place of its server's, which also makes release 0.1.0 wait before its first grant.
local fence = redis.call('GET', KEYS[1]) or ''
local channels = redis.pcall('PUBSUB', 'CHANNELS', ARGV[1])
if fence == ARGV[2] and not channels[1] then
  fence = (string.match(fence, '^%d+') or '0') .. ' format2'
  redis.pcall('SET', KEYS[1], fence)
end
return { fence, not channels.err and channels or nil }
