-- One server's votes on a batch of requests, each [operation, key, id, milliseconds, manner].
-- A vote is 1 for yes, 0 for "not yours", [refusal, milliseconds, detail], or an error's text.
--
-- A lock is a string that starts with the 32 hex digits of its id and expires, as in redlock.
-- The store's own names have the byte 255, which never occurs in a key.
local base, batch = KEYS[1], cjson.decode(ARGV[1])
local session, owner, graceEnd = unpack(batch[1])
local call, try = redis.call, redis.pcall

local now, signature, anyStarving

-- Put off until needed, since plain releases and renewals do without it.
local function readClock()
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
  signature = string.format(' %d %s', now, owner)
  anyStarving = call('EXISTS', base .. '\255starving') == 1
end

-- Takes or frees a lock that nothing stands in the way of. Returns whether that was all.
local function atOnce(operation, name, id, millis)
  if operation == 'release' and millis == '0' then
    local record = try('GET', name)
    return type(record) == 'string' and string.sub(record, 1, 32) == id and call('DEL', name)
  elseif operation == 'acquire' and graceEnd == 0 then
    if not now then readClock() end
    local set = not anyStarving and try('SET', name, id .. signature, 'NX', 'PX', millis)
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
return votes
