-- A lock's waiters. They prove life by session, so the cost does not grow with their number.

-- The lines for the sender itself, which go with the replies.
local ownLines = {}

local function notify(claim, event, details)
  local receiver, id = string.match(claim.name, '^(%x+):(%d+)$')
  if not receiver then return end
  local lines = ownLines
  if receiver ~= session then
    outbox = outbox or {}
    lines = outbox[channels .. receiver] or {}
    outbox[channels .. receiver] = lines
  end
  lines[#lines + 1] = event .. ' ' .. id .. (details or '')
end

local subscribed = {}

-- False too where the server will not say, or the subscription is on another node.
local function isSubscribed(receiver)
  if subscribed[receiver] == nil then
    local reply = redis.pcall('PUBSUB', 'NUMSUB', channels .. receiver)
    subscribed[receiver] = (reply[2] or 0) > 0
  end
  return subscribed[receiver]
end

local function proveAlive(lock)
  local proof = findProof(lock, session)
  proof.provedAt, proof.sentAt, lock.changed[session] = now, sentAt, true
  return proof
end

local function enqueue(lock, claim, kind, ttl)
  claim.token, claim.time = kind, ttl
  insert(lock, claim, lock.last, NONE)
  if lock.waiter == NONE then lock.waiter = claim.name end
  local proof = proveAlive(lock)
  proof.waiters = proof.waiters + 1
end

local function stopWaiting(lock, waiter)
  local owner = sessionOf(waiter.name)
  local proof = findProof(lock, owner)
  proof.waiters, lock.changed[owner] = proof.waiters - 1, true
  return proof
end

local function dequeue(lock, waiter)
  stopWaiting(lock, waiter)
  remove(lock, waiter)
end

-- A process that was only stalled reads the notification when it resumes, and queues again.
local function passOver(lock, waiter)
  dequeue(lock, waiter)
  notify(waiter, 'wake')
  expired = expired + 1
end

-- How many more waiters this script may read for runs.
local runSteps = 2 * LONGEST_RUN

-- Reserves tokens for the holder's own waiters that come next, and returns their ids.
local function reserveRun(lock, holder, ttl)
  local ids, owner, waiter = {}, sessionOf(holder.name), findClaim(lock, lock.waiter)
  while waiter and waiter.token == 'run' and waiter.time == ttl and #ids < LONGEST_RUN and runSteps > 0 do
    local waiterSession, id = string.match(waiter.name, '^(%x+):(%d+)$')
    if waiterSession ~= owner then break end
    ids[#ids + 1], runSteps = id, runSteps - 1
    waiter = findClaim(lock, waiter.following)
  end
  lock.top = math.max(lock.top, holder.token + #ids)
  return table.concat(ids, ' ')
end

-- Waiters on a hot key ask this often anyway. To one that waits longer, a round trip is little.
local RECENT_PROOF = 75

-- Grants the lock to the first waiter. Its work starts on the notification alone, so it needs its
-- whole ttl, which a dead process would sit out. If there is any doubt of its life, it gets a
-- reservation that ends with its proof of life, and is woken to ask for the rest.
local function handOver(lock, waiter, asker)
  local owner, ttl, leadsRun = sessionOf(waiter.name), waiter.time, waiter.token == 'run'
  local proof = stopWaiting(lock, waiter)
  local silence, since = math.max(now - proof.provedAt, 0), nil
  if owner == session then
    since = sentAt ~= NONE and sentAt
  elseif proof.sentAt ~= NONE and silence <= RECENT_PROOF and isSubscribed(owner) then
    since = proof.sentAt
  end

  lock.waiter, waiter.since = waiter.following, format('%d', now)
  hold(lock, waiter, nextToken(lock.top), since and ttl or math.min(ttl + 0, WAITER_TTL - silence))
  if waiter.name == asker then return end
  if not since then return notify(waiter, 'wake') end
  local grant = format(' %s %s %s %s %s ', generation, waiter.token, waiter.span, ttl, since)
  notify(waiter, 'granted', leadsRun and grant .. reserveRun(lock, waiter, ttl) or grant)
end

-- Lets waiters in from the head of the queue. `asker` needs no notification: it gets a reply.
local function admit(lock, asker)
  if pause > 0 or refusal then return end
  while lock.waiter ~= NONE and mayJoin(lock, lock.access, 1) do
    local waiter = findClaim(lock, lock.waiter)
    local isAlive = silenceOf(lock, waiter) <= WAITER_TTL
    if isAlive and not mayJoin(lock, waiter.access, waiter.weight) then return end
    if steps <= 0 then
      lock.unfinished = true
      return
    end
    steps = steps - 1
    if isAlive then handOver(lock, waiter, asker) else passOver(lock, waiter) end
  end
end
