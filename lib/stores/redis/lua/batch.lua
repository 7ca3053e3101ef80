-- Runs one batch of requests against a shard's hash, and returns one reply for each.
--
-- ARGV is a header, the field of each request's lock, each request's subject ("<claim name>
-- <token> <argument>", as far as needed), and then the groups of like requests. A group is an
-- operation, a count, a time in ms, a token span and the claims' terms.
--
-- A lock with one holder and no waiter is one field, and is served here in as few steps as
-- possible. Other requests are deferred to operations.lua, whose functions are not even made until
-- one is. Requests for the same lock keep their order.
local hash, args, call, format = KEYS[1], ARGV, redis.call, string.format
local knownState, knownToken, epochField, epoch, context = args[1], args[2], args[3], args[4], args[5]
local count = args[6] + 0

local stored = call('HMGET', hash, '~state', '~fence', epochField, unpack(args, 7, 6 + count))
local storedFence = tonumber(stored[2]) or 0
local storedEpoch = stored[3] and string.match(stored[3], '^%d+') or '0'

-- A batch from a socket that its client gave up on could retake a lock that was released since.
if epoch ~= storedEpoch and epoch + 0 < storedEpoch + 0 then
  return redis.error_reply('ERR This connection was abandoned')
end

local isRoutine = stored[1] == knownState and epoch == storedEpoch and storedFence >= knownToken + 0

local function readClock()
  local time = redis.call('TIME')
  local micros = time[1] * 1000000 + time[2]
  return math.floor(micros / 1000), micros
end

-- Nothing is written until the end. With a `refusal`, that is the reply to each acquire.
local function run(refusal)
  -- The new value of each field that changed, or false to delete it.
  local changes = {}
  -- A nil in a constructor makes room, which spares a lone request the table's growth.
  local replies, deferred, outbox = { nil }, nil, nil
  local fence, now, micros = storedFence, nil, nil

  local at, first = 7 + 2 * count, 1
  while first <= count do
    local operation, last = args[at], first + args[at + 1] - 1
    local millis, span, terms = args[at + 2], args[at + 3], args[at + 4]
    local action, leaseEnd, ending
    if not isRoutine or refusal then
      action = nil
    elseif operation == 'release' then
      action = millis == '0' and 'release'
    elseif operation == 'acquire' or operation == 'try' or operation == 'acquireRun' then
      if not now then now, micros = readClock() end
      action, ending = 'acquire', format(' %d %d ', now + millis, now) .. terms
    elseif operation == 'renew' then
      if not now then now, micros = readClock() end
      action, leaseEnd = 'renew', format('%d', now + millis)
    end

    for i = first, last do
      local field, subject = args[6 + i], args[6 + count + i]
      local record = changes[field]
      if record == nil then record = stored[3 + i] end
      local reply
      if not action or deferred and deferred[field] then
        reply = nil
      elseif not record then
        if action == 'acquire' then
          -- The clock keeps tokens growing if data is lost, and the fence if the clock goes back.
          fence = (fence > micros and fence or micros) + 1
          changes[field], reply = subject .. format('%d', fence) .. ending, fence
        end
      elseif action ~= 'acquire' and string.find(record, subject, 1, true) == 1 then
        local number = (leaseEnd or span ~= '1') and string.match(record, '^%d+', #subject + 1)
        if action == 'release' then
          if number then fence = math.max(fence, number + span - 1) end
          changes[field], reply = false, 1
        elseif number + 0 >= now then
          changes[field], reply = subject .. leaseEnd .. string.sub(record, #subject + #number + 1), 1
        end
      end
      replies[i] = reply or false
      if not reply then
        deferred = deferred or {}
        deferred[field], deferred[#deferred + 1] = true, { i, at, field, subject, record }
      end
    end
    at, first = at + 5, last + 1
  end

  if deferred then
    if not now then now, micros = readClock() end
    --#include record
    --#include generation
    --#include lock
    --#include queue
    --#include operations
  end

  local writes, deletions, written, deleted = { '~fence', nil, nil, nil }, { nil }, 0, 0
  if fence ~= storedFence then writes[2], written = format('%d', fence), 2 end
  for field, value in pairs(changes) do
    if value then
      writes[written + 1], writes[written + 2], written = field, value, written + 2
    else
      deletions[deleted + 1], deleted = field, deleted + 1
    end
  end
  -- Redis lets a script write when out of memory only once it has tried to delete something.
  if refusal then call('HDEL', hash, '~') end
  if written > 0 then
    local result = redis.pcall('HSET', hash, unpack(writes, 1, written))
    if type(result) == 'table' then return result end
  end
  if deleted > 0 then call('HDEL', hash, unpack(deletions)) end

  if outbox then
    -- Without the right to publish, waiters find their grants when they next ask.
    for channel, lines in pairs(outbox) do redis.pcall('PUBLISH', channel, table.concat(lines, '\n')) end
  end
  return replies
end

local replies = run()
-- A lack of memory must not fail the renewals and releases.
if replies.err and string.find(replies.err, 'OOM ', 1, true) then replies = run(replies.err) end
-- A bare number is cheaper for both sides, and a caller that is alone has no batch to share it.
return #replies == 1 and type(replies[1]) == 'number' and replies[1] or replies
