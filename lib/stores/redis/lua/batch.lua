-- Runs one batch of requests, and returns one reply for each.
--
-- KEYS[1] starts every name used here. No key has that name, so Redis Cluster turns the whole
-- script away while its slot is moving, instead of letting it see half of the locks.
--
-- ARGV is a header, and then runs of like requests. A run is an operation, a count, a time in ms
-- and a detail; then that many locks' names; then for each the start of its claim's record.
--
-- A lock with one holder and no waiter is a plain string, and is dealt with here in as few steps
-- as possible. Other requests are deferred to contended.lua, whose functions are not even made
-- until one is. Requests for the same lock keep their order.
local base, args, call = KEYS[1], ARGV, redis.call
local session, owner, server, epoch, emptyGrace, staleGrace, sentAt, channels = unpack(args, 1, 8)

-- What a grant needs to know. Plain releases do without it.
local function survey()
  local fenceKey, epochKey = base .. '~fence', base .. '~epoch:' .. session
  local stored, time = call('MGET', fenceKey, epochKey), call('TIME')
  -- A batch from a socket that its client gave up on could retake a lock that was released since.
  local newest = stored[2] or '0'
  if epoch ~= newest then
    assert(tonumber(epoch) > tonumber(newest), 'This connection was abandoned')
    redis.pcall('SET', epochKey, epoch, 'PX', '120000')
  end
  local micros = time[1] * 1000000 + time[2]
  local fenced, grantedBy = string.match(stored[1] or '', '^(%d+) (.+)')
  -- The clock keeps tokens growing when the data is lost, and the fence when the clock goes back.
  local token = math.max(tonumber(fenced) or 0, micros)
  -- Until this server's first grant, holders from before its time may still come to reclaim.
  local pause = grantedBy == server and 0 or tonumber(grantedBy and staleGrace or emptyGrace)
  return math.floor(micros / 1000), token, token, grantedBy, pause
end

local now, lastToken, savedToken, grantedBy, pause
local replies, deferred, isDeferred = {}, {}, {}
local at, answered = 9, 0

while args[at] do
  local operation, count, millis, detail = args[at], args[at + 1] + 0, args[at + 2], args[at + 3]
  local first, last = at + 4, at + 3 + count
  local shift = answered + 1 - first
  if not now and (operation ~= 'release' or epoch ~= '0') then
    now, lastToken, savedToken, grantedBy, pause = survey()
  end

  if (operation == 'acquire' or operation == 'try') and pause == 0 then
    local span, signature = tonumber(detail), string.format(' %d ', now) .. owner
    for i = first, last do
      local record = args[i + count] .. string.format('%d', lastToken + 1) .. signature
      local set = not isDeferred[args[i]] and redis.pcall('SET', args[i], record, 'NX', 'PX', millis)
      if set and set.ok then
        replies[shift + i], lastToken = lastToken + 1, lastToken + span
      elseif set then
        -- Such as a lack of memory, which must not fail the releases in this batch.
        if string.find(set.err, 'READONLY ', 1, true) then return set end
        replies[shift + i] = set.err
      end
    end
  elseif operation == 'renew' or operation == 'release' and millis == '0' then
    local records, freed = call('MGET', unpack(args, first, last)), {}
    for i = first, last do
      local record = not isDeferred[args[i]] and records[i - first + 1]
      if record and string.find(record, args[i + count], 1, true) == 1 then
        if operation == 'renew' then
          call('PEXPIRE', args[i], millis)
        else
          freed[#freed + 1] = args[i]
        end
        replies[shift + i] = 1
      end
    end
    if freed[1] then call('DEL', unpack(freed)) end
  end

  for i = first, last do
    if not replies[shift + i] then
      isDeferred[args[i]] = true
      deferred[#deferred + 1] = { shift + i, operation, args[i], args[i + count], millis, detail }
    end
  end
  at, answered = last + count + 1, answered + count
end

if deferred[1] then
  if not now then now, lastToken, savedToken, grantedBy, pause = survey() end
  --#include record
  --#include crowd
  --#include queue
  --#include contended
end

if lastToken ~= savedToken then
  call('SET', base .. '~fence', string.format('%d ', lastToken) .. server)
end
-- A bare number is cheaper for both sides, and a caller that is alone has no batch to share it.
return #replies == 1 and type(replies[1]) == 'number' and replies[1] or replies
