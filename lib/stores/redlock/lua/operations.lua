-- The operations in full, for every request that votes.lua cannot answer at once.
local operations = {}

-- A waiter that has gone without a key for this many ms makes later ones yield.
local STARVATION = 200

-- What is at this name may be of any type and size, and only its start is of interest.
local function recordAt(name)
  local record = try('GETRANGE', name, '0', '511')
  return record.err and '' or record
end

local function idAt(name)
  local id = string.match(recordAt(name), '^%x+%f[ %z]')
  return id and #id == 32 and id or ''
end

local function put(name, id, ttl)
  return call('SET', name, id .. signature, 'NX', 'PX', ttl)
end

-- Whether another session has starved for clearly longer. In a close call, servers would disagree.
local function mustYield(note, waited)
  local since, starving = string.match(note or '', '^(%d+) (%S+)$')
  return since and starving ~= session and now - since > waited + STARVATION / 4
end

function operations.acquire(key, id, ttl, mode)
  if refusal ~= '' then return refusal end
  if mode ~= 'copy' and graceLeft > 0 then return { 'later', graceLeft } end
  local name, noteName, waited = base .. key, base .. '\255starving:' .. key, tonumber(mode)
  local note = waited and call('GET', noteName)
  if mustYield(note, waited) then return { 'yield' } end
  if put(name, id, ttl) then
    if note then call('DEL', noteName) end
    return 1
  end
  local holder = idAt(name)
  if holder == id then return 1 end
  local timeLeft = call('PTTL', name)
  if timeLeft < 0 then return { 'foreign' } end
  if waited and waited > STARVATION then
    call('SET', noteName, string.format('%d %s', now - waited, session), 'PX', STARVATION)
    call('SET', base .. '\255starving', '', 'PX', STARVATION)
  end
  return { 'taken', timeLeft, holder }
end

-- During the grace nobody else has had this server's vote, so a holder that had it in an earlier
-- generation may have it back.
local function mayReclaim(heldIn)
  return heldIn ~= '' and heldIn ~= generation and graceLeft > 0
end

function operations.extend(key, id, ttl, heldIn)
  local name = base .. key
  if idAt(name) ~= id then return mayReclaim(heldIn) and put(name, id, ttl) and 1 or 0 end
  -- Never shorter: this may be an old request, from a connection that its client gave up on.
  return call('PTTL', name) > tonumber(ttl) and 1 or call('PEXPIRE', name, ttl)
end

function operations.release(key, id, linger, heldIn, resent)
  local name = base .. key
  if idAt(name) == id then return call('PEXPIRE', name, linger) end
  if mayReclaim(heldIn) and (linger == '0' or put(name, id, linger)) then return 1 end
  -- A release that is sent again may have done its work the first time.
  return resent and 1 or 0
end

function operations.inspect(key)
  local name = base .. key
  local timeLeft = call('PTTL', name)
  if timeLeft < 0 or idAt(name) == '' then return 0 end
  return { 'held', timeLeft, recordAt(name), now }
end

function operations.evict(key)
  local found = operations.inspect(key)
  if found ~= 0 then call('DEL', base .. key) end
  return found
end

return operations
