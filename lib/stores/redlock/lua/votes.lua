-- One node's votes on a batch of requests, each [operation, key, id, milliseconds, manner].
-- A vote is 1 for yes, 0 for "not yours", [refusal, milliseconds, detail], or an error's text.
--
-- A lock is a string that starts with the 32 hex digits of its id and expires, as in redlock.
local base, graceEnd = KEYS[1], tonumber(ARGV[2])
local session, owner = string.match(ARGV[1], '^(%S+) (.*)$')
local call = redis.call

local clock
local function now()
  if not clock then
    local time = call('TIME')
    clock = time[1] * 1000 + math.floor(time[2] / 1000)
  end
  return clock
end

local function graceLeft()
  return graceEnd > 0 and math.max(0, graceEnd - now()) or 0
end

-- What is at this name may be of any type and size, and only its start is of interest.
local function recordAt(name)
  local record = redis.pcall('GETRANGE', name, '0', '511')
  return record.err and '' or record
end

local function idAt(name)
  local id = string.match(recordAt(name), '^%x+%f[ %z]')
  return id and #id == 32 and id or ''
end

local function put(name, id, ttl)
  return call('SET', name, string.format('%s %d %s', id, now(), owner), 'NX', 'PX', ttl)
end

-- A waiter that has gone without a key for this many ms has those who came later stand back.
local STARVATION = 200

-- No key can have this name, since byte 255 never occurs in UTF-8.
local function starvingName(key)
  return base .. '\255starving:' .. key
end

-- Whether another session has starved for clearly longer. In a close call, servers would disagree.
local function mustYield(note, waited)
  local since, starving = string.match(note or '', '^(%d+) (%S+)$')
  return since and starving ~= session and now() - since > waited + STARVATION / 4
end

local operations = {}

function operations.acquire(key, id, ttl, manner)
  if manner ~= 'copy' and graceLeft() > 0 then return { 'later', graceLeft() } end
  local name, waited = base .. key, tonumber(manner)
  local note = waited and call('GET', starvingName(key))
  if mustYield(note, waited) then return { 'yield' } end
  if put(name, id, ttl) then
    if note then call('DEL', starvingName(key)) end
    return 1
  end
  local holder = idAt(name)
  if holder == id then return 1 end
  local timeLeft = call('PTTL', name)
  if timeLeft < 0 then return { 'foreign' } end
  if waited and waited > STARVATION then
    call('SET', starvingName(key), string.format('%d %s', now() - waited, session), 'PX', STARVATION)
  end
  return { 'taken', timeLeft, holder }
end

-- During the grace nobody else has had this node's vote, so its last holder may have it back.
local function mayReclaim(manner)
  return manner == 'reclaim' and graceLeft() > 0
end

function operations.extend(key, id, ttl, manner)
  local name = base .. key
  if idAt(name) ~= id then return mayReclaim(manner) and put(name, id, ttl) and 1 or 0 end
  -- Never shorter: this may be an old request, from a connection that its client gave up on.
  return call('PTTL', name) > tonumber(ttl) and 1 or call('PEXPIRE', name, ttl)
end

function operations.release(key, id, linger, manner)
  local name = base .. key
  if idAt(name) == id then
    return linger == '0' and call('DEL', name) or call('PEXPIRE', name, linger)
  end
  -- A release that is sent again may have done its work the first time.
  if manner == 'again' then return 1 end
  return mayReclaim(manner) and (linger == '0' or put(name, id, linger)) and 1 or 0
end

function operations.inspect(key)
  local name = base .. key
  local timeLeft = call('PTTL', name)
  if timeLeft < 0 or idAt(name) == '' then return 0 end
  return { 'held', timeLeft, recordAt(name), now() }
end

function operations.evict(key)
  local found = operations.inspect(key)
  if found ~= 0 then call('DEL', base .. key) end
  return found
end

-- One request's error, such as a lack of memory, must not fail the releases beside it.
local votes = {}
for i, request in ipairs(cjson.decode(ARGV[3])) do
  local ok, vote = pcall(operations[request[1]], unpack(request, 2))
  votes[i] = ok and vote or type(vote) == 'table' and vote.err or tostring(vote)
end
return votes
