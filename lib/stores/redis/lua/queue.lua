-- A crowd's waiters. They prove life by session, so the cost does not grow with their number.

-- Lines to publish when the batch ends, by session.
local outbox = {}

local function tell(claim, news, details)
  local lines = outbox[claim.session] or {}
  lines[#lines + 1] = news .. ' ' .. claim.id .. (details or '')
  outbox[claim.session] = lines
end

local function proveAlive(lock)
  if lock.proved then return end
  call('HSET', lock.claims, '~alive:' .. session, format('%d %s', now + WAITER_TTL, sentAt))
  lock.proved = true
end

local function waits(lock, name)
  return lock.kind == 'crowd' and lock.waiters > 0 and call('ZSCORE', lock.queue, name)
end

local function enqueue(lock, claim, ttl, span)
  local record = format('%s %s %s/%s %d ', claim.name, claim.access, ttl, span, now) .. owner
  call('HSET', lock.claims, claim.name, record)
  call('ZADD', lock.queue, format('%d', call('HINCRBY', lock.claims, '~arrivals', '1')), claim.name)
  call('HINCRBY', lock.claims, '~waiting:' .. session, '1')
  lock.waiters = lock.waiters + 1
  proveAlive(lock)
end

local function dequeue(lock, name)
  local waiterSession = string.match(name, '^%x*')
  call('ZREM', lock.queue, name)
  lock.waiters = lock.waiters - 1
  if call('HINCRBY', lock.claims, '~waiting:' .. waiterSession, '-1') > 0 then
    call('HDEL', lock.claims, name)
  else
    call('HDEL', lock.claims, name, '~waiting:' .. waiterSession, '~alive:' .. waiterSession)
    lock.proved = false
  end
end

-- Another session may have died since its last proof, so its waiter's first lease is short.
local function handOver(lock, waiter, clientTime, asker)
  local ttl, span = string.match(waiter.terms, '^(%d+)/(%d+)$')
  local lease = tonumber(ttl)
  if waiter.session == session then
    clientTime = sentAt
  else
    lease = math.min(lease, WAITER_TTL)
  end
  local token = grant(lock, waiter, lease, span)
  if waiter.name == asker then return end
  tell(waiter, 'granted', format(' %d %d %s', token, lease, clientTime))
end

-- Lets waiters in from the head of the queue. `asker` needs no message: it gets a reply.
local function admit(lock, asker)
  while pause == 0 and lock.waiters > 0 and mayJoin(lock, lock.access) do
    lock.unfinished = steps == 0
    if lock.unfinished then return end
    local name = call('ZRANGE', lock.queue, '0', '0')[1]
    local waiter = claimOf(lock, name)
    local deadline, clientTime = lastProof(lock, string.match(name, '^%x*'))
    local alive = waiter and deadline >= now
    if alive and not mayJoin(lock, waiter.access) then return end
    steps = steps - 1
    dequeue(lock, name)
    if alive then
      handOver(lock, waiter, clientTime, asker)
    elseif waiter then
      -- A process that was only stalled reads this when it resumes, and queues again.
      tell(waiter, 'wake')
    end
  end
end
