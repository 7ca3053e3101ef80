-- One server's votes on a batch of requests, each [operation, key, id, milliseconds, detail, resent].
-- A vote is 1 for yes, 0 for "not yours", [refusal, milliseconds, holder], or an error's text.
-- After the votes comes the generation of the server's data: the end of its last grace.
--
-- A lock is a string that starts with the 32 hex digits of its id and expires, as in redlock.
-- The store's own names have the byte 255, which never occurs in a key.
local base, batch = KEYS[1], cjson.decode(ARGV[1])
local session, owner, run, grace, refusal = unpack(batch[1])
local call, try = redis.call, redis.pcall

-- A grace that ends this much later than a new one would shows that the clock was set back.
local CLOCK_JUMP = 30000

local marker = base .. '\255run'
local markedRun, generation = string.match(call('GET', marker) or '', '^(%S+) (%d+)$')
local now, graceLeft, signature, anyStarving

-- Put off until needed, since plain releases do without it.
local function readClock()
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
  -- A restart or a flush may have taken locks. No client has been given a vote since.
  if markedRun ~= run or generation - now > grace + CLOCK_JUMP then
    generation = string.format('%d', now + grace)
    -- Redis lets a script write when out of memory only once it has deleted something.
    call('DEL', marker)
    call('SET', marker, run .. ' ' .. generation)
  end
  graceLeft = generation - now
  signature = string.format(' %d %s', now, owner)
  anyStarving = call('EXISTS', base .. '\255starving') == 1
end

if markedRun ~= run then readClock() end

-- Takes or frees a lock that nothing stands in the way of. Returns whether that was all.
local function atOnce(operation, name, id, millis)
  if operation == 'release' and millis == '0' then
    local record = try('GET', name)
    return type(record) == 'string' and string.sub(record, 1, 32) == id and call('DEL', name)
  elseif operation == 'acquire' and refusal == '' then
    if not now then readClock() end
    local set = graceLeft <= 0 and not anyStarving
      and try('SET', name, id .. signature, 'NX', 'PX', millis)
    return set and set.ok
  end
end

local function loadOperations()
  --#include operations
end

local votes, operations = {}
for i = 2, #batch do
  local request = batch[i]
  if atOnce(request[1], base .. request[2], request[3], request[4]) then
    votes[i - 1] = 1
  else
    if not now then readClock() end
    operations = operations or loadOperations()
    -- One request's error, such as a lack of memory, must not fail the releases beside it.
    local ok, vote = pcall(operations[request[1]], unpack(request, 2))
    votes[i - 1] = ok and vote or type(vote) == 'table' and vote.err or tostring(vote)
  end
end
votes[#batch] = generation
return votes
