-- The operations in full, for every request that batch.lua deferred.
local operations = {}

-- From recovery.lua, which a closed generation always has.
local reclaim, wasEvicted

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

-- Finds the claim as a holder. If a closed generation never knew of its grant, it is put back.
local function findOrReclaim(lock, request)
  return findHolder(lock, request.name) or isClosed() and reclaim(lock, request)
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

-- Carries on with a list that an earlier script left unfinished: opening the lock is enough.
function operations.resume()
  return 1
end

-- Every function is made anew in each script, so these are made only when they are needed.
local needsAll = isClosed()
for _, entry in ipairs(deferred) do needsAll = needsAll or not operations[args[entry[2]]] end
if needsAll then
  --#include recovery
  --#include tickets
  --#include sweep
end

for _, entry in ipairs(deferred) do
  local index, group, field, subject, value = unpack(entry)
  local name, token, argument = string.match(subject, '^([^ ]*) ?([^ ]*) ?(.*)$')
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
