-- One server's votes on a batch of requests, each [operation, id, milliseconds, detail, extra].
-- A vote is 1 for yes, 0 for "not yours", [refusal, milliseconds, holder], or an error's text.
-- After the votes come the generation of the server's data, which is the end of its last grace,
-- and whether any waiter starves: 1, 0, or -1 if the script did not look.
--
-- KEYS are the marker, the count of evictions at the last grace, the flag that a waiter starves,
-- each request's lock, and the waiters' notes.
-- A lock is a string that starts with the 32 hex digits of its id and expires, as in redlock.
local marker, evictionMark, starvingFlag, batch = KEYS[1], KEYS[2], KEYS[3], cjson.decode(ARGV[1])
local session, owner, run, grace, refusal, hidesPolicy = unpack(batch[1])
local call, try = redis.call, redis.pcall

-- A grace that ends this much later than a new one would shows that the clock was set back.
local CLOCK_JUMP = 30000

local markedRun, generation = string.match(call('GET', marker) or '', '^(%S+) (%d+)$')
local now, graceLeft, signature, anyStarving, hasEvicted

-- What follows `label` in a section of INFO. A plain search is the fastest.
local function readInfo(section, label)
  local text = try('INFO', section)
  local _, last = string.find(type(text) == 'string' and text or '', label, 1, true)
  return last and string.match(text, '^%S+', last + 1)
end

-- Read in the same script as the locks, so that no eviction can come in between.
local function countEvictions()
  local count = readInfo('stats', '\nevicted_keys:')
  if count then return count end
  if readInfo('memory', '\nmaxmemory_policy:') ~= 'noeviction' and refusal == '' then
    refusal = 'There is no telling whether Redis evicts locks. Let scripts run INFO, or use redisStore'
  end
  return '0'
end

-- Put off until needed, since plain releases do without it.
local function readServer()
  local time, evictions = call('TIME'), countEvictions()
  now = time[1] * 1000 + math.floor(time[2] / 1000)
  graceLeft, hasEvicted = (generation or 0) - now, evictions ~= (call('GET', evictionMark) or '0')
  -- A restart, a flush or an eviction may have taken locks. No client has been given a vote since.
  -- Holders check all their locks in each generation, so steady evictions make only a few.
  if markedRun ~= run or hasEvicted and graceLeft <= 0.75 * grace or graceLeft > grace + CLOCK_JUMP then
    generation = string.format('%d', now + grace)
    graceLeft, hasEvicted = generation - now, false
    -- Redis lets a script write when out of memory only once it has deleted something.
    call('DEL', marker)
    call('SET', marker, run .. ' ' .. generation)
    call('SET', evictionMark, evictions)
  end
  -- The grace of a full cache never ends, and here the client cannot tell that from the policy.
  if hidesPolicy and graceLeft > 0 and evictions ~= '0' then
    refusal = 'Redis has evicted keys, which may be locks. Set maxmemory-policy to noeviction, or use redisStore'
  end
  signature = string.format(' %d %s', now, owner)
  anyStarving = call('EXISTS', starvingFlag)
end

-- An empty batch is a holder's look for lost data.
if markedRun ~= run or #batch == 1 then readServer() end

-- Takes or frees a lock that nothing stands in the way of. Returns whether that was all.
local function atOnce(operation, name, id, millis)
  if operation == 'release' and millis == '0' then
    local record = try('GET', name)
    return type(record) == 'string' and string.sub(record, 1, 32) == id and call('DEL', name)
  elseif operation == 'acquire' then
    if not now then readServer() end
    local set = refusal == '' and graceLeft <= 0 and anyStarving == 0
      and try('SET', name, id .. signature, 'NX', 'PX', millis)
    return set and set.ok
  end
end

local function loadOperations()
  --#include operations
end

local votes, operations = {}
for i = 2, #batch do
  local request, name = batch[i], KEYS[i + 2]
  if atOnce(request[1], name, request[2], request[3]) then
    votes[i - 1] = 1
  else
    if not now then readServer() end
    operations = operations or loadOperations()
    -- One request's error, such as a lack of memory, must not fail the releases beside it.
    local ok, vote = pcall(operations[request[1]], name, unpack(request, 2))
    votes[i - 1] = ok and vote or type(vote) == 'table' and vote.err or tostring(vote)
  end
end
votes[#batch], votes[#batch + 1] = generation, anyStarving or -1
return votes
