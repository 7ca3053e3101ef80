-- The operations in full, for every request that batch.lua deferred.
local operations = {}

local function claimOf(request, name)
  return parseClaim(format('- - %s - 0 %d ', name or request.name, now) .. request.terms)
end

local function taken(lock, status)
  local retryIn = lock.used > 0 and math.min(lock.soonest - now, POLL_INTERVAL) or 0
  return { status, math.max(retryIn, 0) + 1 }
end

-- `kind` is what the claim waits as, or nil if it does not wait.
local function take(lock, request, kind)
  if refusal then return refusal end
  local name, ttl = request.name, request.millis
  local known = findClaim(lock, name)
  if known and isWaiter(known) then proveAlive(lock) end
  if pause > 0 then return { 'later', pause } end

  admit(lock, name)
  local holder = findHolder(lock, name)
  if holder then
    setLease(lock, holder, ttl)
    local run = kind == 'run' and reserveRun(lock, holder, ttl) or ''
    return run == '' and holder.token + 0 or { 'granted', holder.token + 0, run }
  end
  if findClaim(lock, name) then return taken(lock, 'taken') end

  local claim = claimOf(request)
  if lock.waiter == NONE and mayJoin(lock, claim.access, claim.weight) then
    addHolder(lock, claim, nextToken(lock.top), ttl)
    return fence
  end
  local mismatches = permitsOf(lock.access) ~= permitsOf(claim.access)
  -- Those in the way may all turn out to be dead.
  if lock.unfinished and (mismatches or not kind) then return { 'later', 1 } end
  if mismatches then return { 'mismatch', permitsOf(lock.access) } end
  if not kind then return taken(lock, 'taken') end
  enqueue(lock, claim, kind, ttl)
  return taken(lock, 'joined')
end

function operations.try(lock, request)
  return take(lock, request, nil)
end

function operations.acquire(lock, request)
  return take(lock, request, 'wait')
end

function operations.acquireRun(lock, request)
  return take(lock, request, 'run')
end

local function evict(lock, holder)
  removeHolder(lock, holder)
  notify(holder, 'lost')
  if isClosed() then changes['~evicted:' .. holder.name] = holder.time end
end

local function wasEvicted(name)
  return changes['~evicted:' .. name] or call('HGET', hash, '~evicted:' .. name)
end

-- Holders that a snapshot brought back give way to a later grant that excludes them.
local function makeWay(lock, claim, token)
  -- Sharers all stay: one too many only keeps newcomers out for longer.
  if lock.used == 0 or claim.access == lock.access and claim.access ~= 'w1' then return true end
  if lock.top >= token then return false end
  repeat
    evict(lock, findClaim(lock, lock.first))
    steps = steps - 1
  until lock.used == 0 or steps <= 0
  return true
end

-- Finds the claim as a holder. If a closed generation never knew of its grant, it is put back.
local function findOrReclaim(lock, request)
  local holder, token = findHolder(lock, request.name), tonumber(request.token)
  if holder or not token or not isClosed() or wasEvicted(request.name) then return holder end
  local waiter = findClaim(lock, request.name)
  if waiter then dequeue(lock, waiter) end
  holder = claimOf(request)
  if not makeWay(lock, holder, token) then return nil end
  addHolder(lock, holder, token, request.millis)
  fence = math.max(fence, token)
  prolongGrace()
  return holder
end

function operations.renew(lock, request)
  local holder = findOrReclaim(lock, request)
  if holder then setLease(lock, holder, request.millis) end
  return holder and 1 or 0
end

-- The place stays taken under another name, so that the claim can neither renew nor release it.
local function rename(lock, holder, name, ttl)
  removeHolder(lock, holder)
  local successor = parseClaim('- - ' .. recordOf(holder))
  successor.name, successor.terms = name, string.match(holder.terms, '^[^\n]*')
  addHolder(lock, successor, holder.token + 0, ttl)
end

-- Ends a claim of which the client knows no grant.
function operations.withdraw(lock, request)
  local holder = findOrReclaim(lock, request)
  if not holder then
    local waiter = findClaim(lock, request.name)
    if waiter then dequeue(lock, waiter) end
    return 0
  end
  if request.millis == '0' then
    removeHolder(lock, holder)
  else
    rename(lock, holder, holder.name .. '+', request.millis)
  end
  return 1
end

-- A grant that the hash has lost was still good, if no one has been let in since.
function operations.release(lock, request)
  local held = operations.withdraw(lock, request)
  return isClosed() and not wasEvicted(request.name) and 1 or held
end

function operations.transfer(lock, request)
  local name = 't' .. request.argument
  local ticket = findHolder(lock, name)
  if ticket then
    setLease(lock, ticket, request.millis)
    return 1
  end
  local holder = findOrReclaim(lock, request)
  if holder then rename(lock, holder, name, request.millis) end
  return holder and 1 or 0
end

function operations.adopt(lock, request)
  local holder = findHolder(lock, request.name)
  if holder then
    setLease(lock, holder, request.millis)
    return holder.token + 0
  end
  local ticket, claim = findHolder(lock, 't' .. request.argument), claimOf(request)
  if not ticket or ticket.access ~= claim.access or ticket.weight ~= claim.weight then return 0 end
  -- A snapshot can bring back a ticket that was used, and its adopter may yet reclaim.
  if pause > 0 then return { 'later', pause } end
  removeHolder(lock, ticket)
  addHolder(lock, claim, nextToken(lock.top), request.millis)
  return fence
end

function operations.annotate(lock, request)
  local holder = findHolder(lock, request.name)
  if not holder then return 0 end
  local terms, text = string.match(holder.terms, '^[^\n]*'), request.argument
  holder.terms, lock.changed[holder.name] = text == '' and terms or terms .. '\n' .. text, true
  return 1
end

function operations.evict(lock, request)
  local holder = findHolder(lock, request.name)
  if holder then evict(lock, holder) end
  return holder and 1 or 0
end

-- Adds a holder from format 1, whoever else holds the lock.
function operations.import(lock, request)
  local holder = findHolder(lock, request.name)
  if holder then removeHolder(lock, holder) end
  holder = claimOf(request)
  holder.since, fence = request.argument, math.max(fence, request.token + 0)
  addHolder(lock, holder, request.token + 0, request.millis)
  return 1
end

-- Carries on with a list that an earlier script left unfinished: opening the lock is enough.
function operations.resume()
  return 1
end

-- Raises the fence to a token, and returns by how many ms that token is ahead of the clock.
function operations.check(_, request)
  fence = math.max(fence, request.token + 0)
  return math.max(0, math.ceil((request.token - micros) / 1000))
end

function operations.sweep(_, request)
  return sweep(request.argument)
end

for _, entry in ipairs(deferred) do
  local index, group, field, subject, value = unpack(entry)
  local name, token, argument = string.match(subject, '^(%S*) ?(%S*) ?(.*)$')
  local request =
    { name = name, token = token, argument = argument, millis = args[group + 2], terms = args[group + 4] }
  replies[index] = operations[args[group]](open(field, value), request)
end

-- Hands over what the batch freed. Trailers follow the replies, each after those it depends on.
for _, lock in ipairs(locks) do
  admit(lock)
  save(lock)
  if lock.unfinished then replies[#replies + 1] = { 'unfinished', lock.field } end
end
saveState()
if ownLines[1] then replies[#replies + 1] = { 'notifications', table.concat(ownLines, '\n') } end
