-- A lock's list and its holders. Changes stay in memory until `save`.

-- The locks that this batch has opened: by field, and in order.
local locks = {}

-- How many more claims this script may visit unasked, so that it stays short.
local steps = 96

-- How many claims it has removed because their time ran out.
local expired = 0

local NEVER = 2 ^ 53

local function permitsOf(access)
  return string.sub(access, 2) + 0
end

-- Mirrors mayJoin in admission.ts.
local function mayJoin(lock, access, weight)
  if lock.used == 0 then return true end
  return access == lock.access and (access == 'r1' or lock.used + weight <= permitsOf(access))
end

local function link(lock, previous, following)
  if previous == NONE then
    lock.first = following
  else
    findClaim(lock, previous).following, lock.changed[previous] = following, true
  end
  if following == NONE then
    lock.last = previous
  else
    findClaim(lock, following).previous, lock.changed[following] = previous, true
  end
end

local function insert(lock, claim, previous, following)
  lock.claims[claim.name] = claim
  link(lock, previous, claim.name)
  link(lock, claim.name, following)
end

local function remove(lock, claim)
  local name = claim.name
  if lock.waiter == name then lock.waiter = claim.following end
  if lock.cursor == name then lock.cursor = claim.following end
  link(lock, claim.previous, claim.following)
  lock.claims[name], lock.changed[name] = false, true
end

local function setLease(lock, holder, ttl)
  holder.time, lock.changed[holder.name] = format('%d', now + ttl), true
  lock.soonest = math.min(lock.soonest, now + ttl)
end

-- Makes a holder of a claim that is in the list already.
local function hold(lock, claim, token, ttl)
  if lock.used == 0 then lock.soonest, lock.cursor = NEVER, NONE end
  claim.token = format('%d', token)
  lock.access, lock.used = claim.access, lock.used + claim.weight
  lock.top = math.max(lock.top, token + claim.span - 1)
  setLease(lock, claim, ttl)
end

local function addHolder(lock, claim, token, ttl)
  insert(lock, claim, NONE, lock.first)
  hold(lock, claim, token, ttl)
end

local function removeHolder(lock, holder)
  remove(lock, holder)
  lock.used = lock.used - holder.weight
end

local function removeIfLapsed(lock, holder)
  if holder.time + 0 >= now then return false end
  removeHolder(lock, holder)
  expired = expired + 1
  return true
end

local function findHolder(lock, name)
  local claim = findClaim(lock, name)
  return claim and not isWaiter(claim) and not removeIfLapsed(lock, claim) and claim
end

-- Walks the holders once a lease may have lapsed. A long list takes several scripts.
local function removeLapsed(lock)
  if lock.cursor == NONE then
    if lock.used == 0 or lock.soonest >= now then return end
    lock.cursor, lock.soonest = lock.first, NEVER
  end
  lock.headChanged = true
  while lock.cursor ~= NONE do
    local holder = findClaim(lock, lock.cursor)
    if isWaiter(holder) then break end
    -- A sole holder costs no read.
    if lock.id then
      lock.unfinished = steps <= 0
      if lock.unfinished then return end
      steps = steps - 1
    end
    lock.cursor = holder.following
    if not removeIfLapsed(lock, holder) then lock.soonest = math.min(lock.soonest, holder.time + 0) end
  end
  lock.cursor = NONE
end

-- `value` is the field's, if the caller has it.
local function open(field, value)
  if locks[field] then return locks[field] end
  if changes[field] ~= nil then value = changes[field] end
  if value == nil then value = call('HGET', hash, field) end
  local lock = parseLock(field, value)
  locks[field], locks[#locks + 1] = lock, lock
  removeLapsed(lock)
  return lock
end

local function saveMember(lock, name)
  local claim, proof = lock.claims[name], lock.proofs[name]
  local value = false
  if claim then
    value = claim.previous .. ' ' .. claim.following .. ' ' .. recordOf(claim)
  elseif proof and proof.waiters > 0 then
    value = format('%d %d %s', proof.waiters, proof.provedAt, proof.sentAt)
  end
  changes[memberField(lock, name)] = value
end

local function save(lock)
  if not lock.headChanged and not next(lock.changed) then return end
  local isList = lock.first ~= lock.last or lock.waiter ~= NONE
  if isList then
    if not lock.id then
      fence = math.max(fence, micros) + 1
      lock.id = format('%d', fence)
      for name in pairs(lock.claims) do lock.changed[name] = true end
    end
    changes[lock.field] = headOf(lock)
  else
    local holder = findClaim(lock, lock.first)
    changes[lock.field] = holder and recordOf(holder) or false
    -- The fence takes over the reserved tokens that the field no longer shows.
    if not holder or holder.token + holder.span - 1 < lock.top then fence = math.max(fence, lock.top) end
    if holder then lock.claims[holder.name], lock.changed[holder.name] = false, true end
  end
  if not lock.id then return end
  for name in pairs(lock.changed) do saveMember(lock, name) end
end
