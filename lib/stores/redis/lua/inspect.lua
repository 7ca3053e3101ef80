-- Reads one page of a lock's live claims. ARGV is the lock's field, and the name of the claim to
-- start from, or "-" for the first. Returns the time, the name to go on from, and the records.
local hash, call, format = KEYS[1], redis.call, string.format
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
--#include record

local lock = parseLock(ARGV[1], call('HGET', hash, ARGV[1]))
local claim = findClaim(lock, ARGV[2] == NONE and lock.first or ARGV[2])
-- The claim has left the list since the last page.
if not claim and ARGV[2] ~= NONE then return { now, 'restart' } end

local page = { now, NONE }
for _ = 1, 200 do
  if not claim then return page end
  local isLive = claim.time + 0 >= now
  if isWaiter(claim) then isLive = silenceOf(lock, claim) <= WAITER_TTL end
  if isLive then page[#page + 1] = recordOf(claim) end
  claim = findClaim(lock, claim.following)
end
page[2] = claim and claim.name or NONE
return page
