-- Reads one page of a lock's live claims. KEYS[1] is as in batch.lua; ARGV is a key and a cursor.
-- Returns the next cursor, the time, and then { record, time left, place in the queue } for each
-- claim. A holder's place is 0.
local base = KEYS[1]
--#include record

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local lock = examine(ARGV[1])
if lock.kind == 'single' then return { '0', now, { lock.record, lock.timeLeft, 0 } } end
if lock.kind ~= 'crowd' then return { '0', now } end

local cursor, fields = unpack(redis.call('HSCAN', lock.claims, ARGV[2], 'COUNT', 100))
local page = { cursor, now }
for i = 2, #fields, 2 do
  local claim = parse(fields[i])
  if claim then
    local leaseEnd = tonumber(redis.call('ZSCORE', lock.leases, claim.name))
    local place = tonumber(redis.call('ZSCORE', lock.queue, claim.name))
    if leaseEnd and leaseEnd >= now then
      page[#page + 1] = { fields[i], leaseEnd - now, 0 }
    elseif place and lastProof(lock, claim.session) >= now then
      page[#page + 1] = { fields[i], 0, place }
    end
  end
end
return page
