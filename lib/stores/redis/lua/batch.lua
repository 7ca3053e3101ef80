-- Runs one batch of requests, in order, and returns one reply for each.
--
-- KEYS[1] starts every name used here. No key has that name, so Redis Cluster turns the whole
-- script away while its slot is moving, instead of letting it see half of the locks.
-- ARGV[1] is JSON: a header, then runs of like requests, [operation, fields of each request...].
--
-- This file handles locks with one holder and no waiter, which are plain strings.
local base = KEYS[1]
local batch = cjson.decode(ARGV[1])
local session, owner, channels, epoch, server, emptyGrace, staleGrace, sentAt = unpack(batch[1])
local call, format, find = redis.call, string.format, string.find

local fenceKey, epochKey = base .. '~fence', base .. '~epoch:' .. session
local fence, newestEpoch = unpack(call('MGET', fenceKey, epochKey))

-- A batch from a socket that its client gave up on could retake a lock that was released since.
newestEpoch = tonumber(newestEpoch) or 0
if epoch < newestEpoch then return redis.error_reply('STALE batch of an abandoned connection') end
if epoch > newestEpoch then redis.pcall('SET', epochKey, epoch, 'PX', 120000) end

local replies, count = {}, 0
local now, signature, lastToken, savedToken, grantedBy, pause

-- Put off until needed, since plain releases and renewals do without it.
local function readClock()
  local time = call('TIME')
  local micros = time[1] * 1000000 + time[2]
  now = math.floor(micros / 1000)
  signature = format(' %d ', now) .. owner
  local fenced
  fenced, grantedBy = string.match(fence or '', '^(%d+) (%S+)$')
  -- The clock keeps tokens growing when the data is lost, and the fence when the clock goes back.
  lastToken = math.max(tonumber(fenced) or 0, micros)
  savedToken = lastToken
  -- Until this server's first grant, holders from before its time may still come to reclaim.
  pause = grantedBy == server and 0 or grantedBy and staleGrace or emptyGrace
end

local function loadContended()
  --#include record
  --#include crowd
  --#include queue
  --#include contended
end

local contended, demoted

-- One request's error, such as a lack of memory, must not fail the releases beside it.
local function failure(problem)
  local text = type(problem) == 'table' and problem.err or tostring(problem)
  demoted = demoted or find(text, 'READONLY ', 1, true)
  return text
end

local function attempt(operation, ...)
  if not now then readClock() end
  contended = contended or loadContended()
  local ok, reply = pcall(contended[operation], ...)
  return ok and reply or failure(reply)
end

local function acquire(run)
  if not now then readClock() end
  for i = 2, #run, 6 do
    local key, id, access, ttl, span = run[i], run[i + 1], run[i + 2], run[i + 3], run[i + 4]
    local token = lastToken + 1
    local record = session .. ':' .. id .. ' ' .. access .. format(' %d', token) .. signature
    local set = pause == 0 and redis.pcall('SET', base .. key, record, 'NX', 'PX', ttl)
    count = count + 1
    if not set then
      replies[count] = attempt('acquire', unpack(run, i, i + 5))
    elseif set.err then
      replies[count] = failure(set)
    else
      lastToken = lastToken + span
      replies[count] = token
    end
  end
end

local function renewOrRelease(run)
  local operation, names, freed = run[1], {}, {}
  for n = 1, (#run - 1) / 3 do names[n] = base .. run[3 * n - 1] end
  local records = call('MGET', unpack(names))
  for n = 1, #names do
    local id, millis = run[3 * n], run[3 * n + 1]
    if records[n] and find(records[n], session .. ':' .. id .. ' ', 1, true) == 1 then
      if operation == 'renew' then
        replies[count + n] = call('PEXPIRE', names[n], millis)
      elseif millis == '0' then
        freed[#freed + 1] = names[n]
        replies[count + n] = 1
      end
    end
  end
  if freed[1] then call('DEL', unpack(freed)) end
  for n = 1, #names do
    count = count + 1
    replies[count] = replies[count] or attempt(operation, unpack(run, 3 * n - 1, 3 * n + 1))
  end
end

for r = 2, #batch do
  local run = batch[r]
  if run[1] == 'acquire' then
    acquire(run)
  elseif run[1] == 'release' or run[1] == 'renew' then
    renewOrRelease(run)
  else
    -- The rare operations come one to a run.
    count = count + 1
    replies[count] = attempt(unpack(run))
  end
end

if demoted then return redis.error_reply('READONLY This Redis is a read-only replica') end
if contended then contended.finish() end
if lastToken ~= savedToken then call('SET', fenceKey, format('%d ', lastToken) .. server) end
return replies
