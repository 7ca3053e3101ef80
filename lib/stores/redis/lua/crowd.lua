-- A lock with several claims is a crowd: a hash of their records, a sorted set of the holders by
-- the end of their leases, and one of the waiters by arrival. The hash has the lock's own name and
-- lasts while anyone waits, so a newcomer's SET NX can never jump the queue.

local format = string.format

-- The crowds that this batch has opened, by key.
local crowds = {}

-- How many more lapsed leases and waiters this script may deal with, so that it stays short.
local steps = 64

local function permitsOf(access)
  return tonumber(string.sub(access, 2))
end

local function hasRoom(access, holders)
  return access == 'r1' or holders < permitsOf(access)
end

-- Mirrors mayJoin in admission.ts.
local function mayJoin(lock, access)
  return lock.holders == 0 or access == lock.access and hasRoom(access, lock.holders)
end

local function forget(lock, ...)
  call('ZREM', lock.leases, ...)
  call('HDEL', lock.claims, ...)
end

local function forgetLapsed(lock)
  local lapsed = call('ZRANGEBYSCORE', lock.leases, 0, now - 1, 'LIMIT', 0, steps)
  if lapsed[1] then forget(lock, unpack(lapsed)) end
  steps = steps - #lapsed
end

local function open(key)
  if crowds[key] then return crowds[key] end
  local lock = examine(key)
  if lock.kind == 'crowd' then
    lock.holders = call('ZCOUNT', lock.leases, format('%d', now), '+inf')
    if lock.holders < call('ZCARD', lock.leases) then forgetLapsed(lock) end
    lock.waiters = call('ZCARD', lock.queue)
    crowds[key] = lock
  end
  return lock
end

local function setLease(lock, name, ttl)
  call('ZADD', lock.leases, format('%d', now + ttl), name)
end

local function addHolder(lock, claim, token, ttl)
  local record = format('%s %s %d %d ', claim.name, claim.access, token, now) .. (claim.owner or owner)
  call('HSET', lock.claims, claim.name, record, ACCESS, claim.access)
  setLease(lock, claim.name, ttl)
  lock.access, lock.holders = claim.access, lock.holders + 1
end

local function removeHolder(lock, name)
  forget(lock, name)
  lock.holders = lock.holders - 1
end

local function grant(lock, claim, ttl, span)
  local token = lastToken + 1
  addHolder(lock, claim, token, ttl)
  lastToken = lastToken + span
  return token
end

-- Makes an empty crowd of a lock. The sets may be left from a hash that was deleted by hand.
local function clear(lock)
  call('UNLINK', lock.claims, lock.leases, lock.queue)
  lock.kind, lock.holders, lock.waiters = 'crowd', 0, 0
  crowds[lock.key] = lock
end

-- Makes a crowd of a free or single lock, keeping its holder.
local function gather(lock)
  if lock.kind == 'crowd' then return end
  clear(lock)
  if not lock.holder then return end
  lock.access, lock.holders = lock.holder.access, 1
  call('HSET', lock.claims, lock.holder.name, lock.record, ACCESS, lock.access)
  -- `now` is older than the time left, and would cut the lease short by any stall in between.
  local time = call('TIME')
  local stall = time[1] * 1000 + math.floor(time[2] / 1000) - now
  setLease(lock, lock.holder.name, lock.timeLeft + stall)
end

local function holds(lock, name)
  if lock.kind ~= 'crowd' then return lock.kind == 'single' and lock.holder.name == name end
  local leaseEnd = tonumber(call('ZSCORE', lock.leases, name))
  if leaseEnd and leaseEnd < now then forget(lock, name) end
  return leaseEnd ~= nil and leaseEnd >= now
end

local function claimOf(lock, name)
  return parse(call('HGET', lock.claims, name))
end

local function leaseEndAt(lock, rank)
  return tonumber(call('ZRANGE', lock.leases, rank, rank, 'WITHSCORES')[2]) or now
end

-- A crowd goes with its last claim, or expires when its last claim would lapse.
local function close(lock)
  if lock.holders + lock.waiters == 0 then return clear(lock) end
  local expiry = math.max(leaseEndAt(lock, '-1'), lock.waiters > 0 and now + WAITER_TTL or 0)
  -- Redis deletes a key at once when its expiry is this very millisecond.
  expiry = format('%d', expiry + 1)
  call('PEXPIREAT', lock.claims, expiry)
  call('PEXPIREAT', lock.leases, expiry)
  if lock.waiters > 0 then call('PEXPIREAT', lock.queue, expiry) end
end
