-- The operations in full, for every request that a plain string cannot answer.
local operations = {}

local function taken(lock, joined)
  local retryIn = lock.holders > 0 and leaseEndAt(lock, '0') - now or 0
  return { joined and 'joined' or 'taken', math.max(retryIn, 0) + 1 }
end

local function take(lock, claim, ttl, span, queue)
  local access = claim.access
  local waiting = waits(lock, claim.name)
  if waiting then proveAlive(lock) end
  if pause > 0 then return { 'later', pause } end
  if lock.kind == 'foreign' then
    local timeLeft = call('PTTL', lock.claims)
    return timeLeft < 0 and { 'foreign' } or { 'taken', timeLeft + 1 }
  end
  -- A single try at an exclusive lock leaves it a plain string.
  if lock.kind == 'single' and not queue and access == 'w1' and lock.holder.access == access then
    if lock.holder.name ~= claim.name then return { 'taken', lock.timeLeft + 1 } end
  end

  gather(lock)
  admit(lock, claim.name)
  if holds(lock, claim.name) then
    setLease(lock, claim.name, ttl)
    return tonumber(claimOf(lock, claim.name).terms)
  end
  if waiting then return taken(lock) end
  if lock.holders + lock.waiters > 0 and permitsOf(lock.access) ~= permitsOf(access) then
    return { 'mismatch', permitsOf(lock.access) }
  end
  if lock.waiters == 0 and mayJoin(lock, access) then return grant(lock, claim, ttl, span) end
  if queue then enqueue(lock, claim, ttl, span) end
  return taken(lock, queue)
end

function operations.acquire(lock, claim, ttl, span)
  return take(lock, claim, ttl, span, true)
end

function operations.try(lock, claim, ttl, span)
  return take(lock, claim, ttl, span, false)
end

function operations.renew(lock, claim, ttl)
  local name = claim.name
  if not holds(lock, name) then return 0 end
  if lock.kind == 'single' then return call('PEXPIRE', lock.claims, ttl) end
  -- Redis lets a script write when out of memory only once it has deleted something.
  call('ZREM', lock.leases, name)
  setLease(lock, name, ttl)
  return 1
end

function operations.release(lock, claim, linger)
  local name = claim.name
  if not holds(lock, name) then
    if waits(lock, name) then dequeue(lock, name) end
    return 0
  end
  gather(lock)
  local record = linger ~= '0' and call('HGET', lock.claims, name)
  removeHolder(lock, name)
  if record then
    -- It lingers under another name, so that nothing can renew it or cut it short.
    local remnant = name .. '+'
    call('HSET', lock.claims, remnant, remnant .. string.sub(record, #name + 1))
    setLease(lock, remnant, linger)
    lock.holders = lock.holders + 1
  end
  return 1
end

-- A client that may not run INFO cannot name the server, so its grant may have been this one's.
local hasGranted = grantedBy == server or grantedBy == 'unknown'

-- Holders that a snapshot brought back give way to a later grant that excludes them.
local function makeWay(lock, claim, token)
  -- Sharers all stay: one too many only keeps newcomers out for longer.
  if lock.holders == 0 or claim.access == lock.access and claim.access ~= 'w1' then return true end
  local names = call('ZRANGEBYSCORE', lock.leases, now, '+inf')
  for _, name in ipairs(names) do
    if tonumber(claimOf(lock, name).terms) >= token then return false end
  end
  for _, name in ipairs(names) do
    tell(claimOf(lock, name), 'lost')
    removeHolder(lock, name)
  end
  return true
end

-- Renews a claim that an earlier server granted, and puts it back if this one never knew of it.
function operations.reclaim(lock, claim, ttl, oldToken)
  if operations.renew(lock, claim, ttl) == 1 then return 1 end
  local token = tonumber(oldToken)
  if hasGranted or lastToken ~= savedToken or lock.kind == 'foreign' then return 0 end
  gather(lock)
  if waits(lock, claim.name) then dequeue(lock, claim.name) end
  if not makeWay(lock, claim, token) then return 0 end
  addHolder(lock, claim, token, ttl)
  if token > lastToken then
    -- This server's clock is behind the last one's.
    lastToken, savedToken = token, token
    call('SET', base .. '~fence', format('%d %s', token, grantedBy or '-'))
  end
  return 1
end

-- Releases a claim that an earlier server granted. If this one has let no one in, it was not lost.
function operations.surrender(lock, claim, linger)
  if linger ~= '0' then operations.reclaim(lock, claim, linger, 0) end
  local held = operations.release(lock, claim, linger)
  return hasGranted and held or 1
end

function operations.evict(lock, claim)
  if not holds(lock, claim.name) then return 0 end
  gather(lock)
  tell(claimOf(lock, claim.name), 'lost')
  removeHolder(lock, claim.name)
  return 1
end

-- Carries on with a queue that an earlier script left unfinished: opening the lock is enough.
function operations.admit()
  return 1
end

local function serve(operation, name, recordStart, millis, detail)
  local claimName, access = string.match(recordStart, '^(%S*) ?(%S*)')
  local lock = open(string.sub(name, #base + 1))
  return operations[operation](lock, { name = claimName, access = access }, millis, detail)
end

for _, request in ipairs(deferred) do
  local ok, reply = pcall(serve, unpack(request, 2))
  if not ok then
    -- One request's error must not fail the others, unless all belong on another server.
    reply = type(reply) == 'table' and reply.err or tostring(reply)
    if string.find(reply, 'READONLY ', 1, true) then return redis.error_reply(reply) end
  end
  replies[request[1]] = reply
end

-- Hands over what the batch freed. The locks with work left follow the replies.
for _, lock in pairs(crowds) do
  admit(lock)
  close(lock)
  if lock.unfinished then replies[#replies + 1] = { 'unfinished', lock.claims } end
end

-- Without the right to publish, waiters find their grants when they next ask.
for receiver, lines in pairs(outbox) do
  local message = table.concat(lines, '\n')
  if receiver == session then
    replies[#replies + 1] = { 'news', message }
  else
    redis.pcall('PUBLISH', channels .. receiver, message)
  end
end
