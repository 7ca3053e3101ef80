-- The operations in full, for every request that votes.lua cannot answer at once.
local operations = {}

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

-- `noteIndex` is that of the key for a starving waiter's note, or 0 if the client declared none.
function operations.acquire(name, id, ttl, mode, noteIndex)
  if refusal ~= '' then return refusal end
  if mode ~= 'copy' and graceLeft > 0 then return { 'later', graceLeft } end
  local noteName, waited = KEYS[noteIndex], tonumber(mode)
  local note = noteName and call('GET', noteName)
  if mustYield(note, waited) then return { 'yield' } end
  if put(name, id, ttl) then
    if note then call('DEL', noteName) end
    return 1
  end
  local holder = idAt(name)
  if holder == id then return 1 end
  local timeLeft = call('PTTL', name)
  if timeLeft < 0 then return { 'foreign' } end
  if noteName and waited > STARVATION then
    call('SET', noteName, string.format('%d %s', now - waited, session), 'PX', STARVATION)
    call('SET', starvingFlag, '', 'PX', STARVATION)
  end
  return { 'taken', timeLeft, holder }
end

-- During the grace nobody else has had this server's vote, so a holder that had it in an earlier
-- generation, or before an eviction, may have it back.
local function mayReclaim(heldIn)
  return heldIn ~= '' and (heldIn ~= generation or hasEvicted) and graceLeft > 0
end

function operations.extend(name, id, ttl, heldIn)
  if idAt(name) ~= id then return mayReclaim(heldIn) and put(name, id, ttl) and 1 or 0 end
  -- Never shorter: this may be an old request, from a connection that its client gave up on.
  return call('PTTL', name) > tonumber(ttl) and 1 or call('PEXPIRE', name, ttl)
end

function operations.release(name, id, linger, heldIn, resent)
  if idAt(name) == id then return call('PEXPIRE', name, linger) end
  if mayReclaim(heldIn) and (linger == '0' or put(name, id, linger)) then return 1 end
  -- A release that is sent again may have done its work the first time.
  return resent and 1 or 0
end

function operations.inspect(name)
  local timeLeft = call('PTTL', name)
  if timeLeft < 0 or idAt(name) == '' then return 0 end
  return { 'held', timeLeft, recordAt(name), now }
end

function operations.evict(name)
  local found = operations.inspect(name)
  if found ~= 0 then call('DEL', name) end
  return found
end

return operations
