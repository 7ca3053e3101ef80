-- A generation is a stretch in which the hash has lost no write. A new one starts closed: it grants
-- nothing for the grace period, so that holders can put their locks back. Its first grant opens it.

-- `sentAt` is the client's clock, or NONE if it cannot use a grant that it did not ask for itself.
-- `newServer` names the server in a connection's first batches only: should two clients know one
-- server by different names, they would otherwise keep closing it.
local session, sentAt, knownGeneration, newServer, spanEnd, grace, extraPause, channels =
  string.match(context, '^([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) (.*)$')

local generation, server, closedAt = string.match(stored[1] or '', '^([^ ]+) ([^ ]+) (.*)$')

local wasReplaced = newServer ~= NONE and newServer ~= server
-- A proxy can switch to a replica that is behind, and show no other sign of it.
local wasRolledBack = generation == knownGeneration and storedFence < knownToken + 0
if not generation or wasReplaced or wasRolledBack then
  if generation then changes['~restored'] = format('%d %d', storedFence, now) end
  fence = math.max(fence, micros) + 1
  generation, closedAt = format('%d', fence), format('%d', now)
  if newServer ~= NONE or not server then server = newServer end
  -- So long a value also makes Redis index the hash, where it would search a small one in order.
  changes['~format'] = '2: the locks of nestjs-distributed-lock, which must not be edited by hand'
end
if generation ~= knownGeneration then
  -- Tokens can be ahead of the clock: it may have gone back, and spans reserve many at once.
  fence = math.max(fence, knownToken + 0, spanEnd + 0)
  -- A token that the restored data never gave shows that grants were lost, and with them perhaps
  -- the use of a ticket. After a restart or failover that lost none, tickets stay good.
  local restored = changes['~restored'] or call('HGET', hash, '~restored') or ''
  local restoredFence, restoredAt = string.match(restored, '^(%d+) (%d+)$')
  if restoredFence and restoredFence + 0 < knownToken + 0 then changes['~void'] = restoredAt end
end

if epoch ~= storedEpoch then changes[epochField] = format('%s %d', epoch, now + EPOCH_TTL) end

local function isClosed()
  return closedAt ~= 'open'
end

-- A clock that has gone back must not draw the grace period out.
if isClosed() and closedAt + 0 > now then closedAt = format('%d', now) end

-- For how many more ms nothing may be granted.
local pause = math.max(extraPause + 0, isClosed() and closedAt + grace - now or 0)

local function nextToken(above)
  fence, closedAt = math.max(fence, micros, above) + 1, 'open'
  return fence
end

local function saveState()
  local state = generation .. ' ' .. server .. ' ' .. closedAt
  if state ~= stored[1] then changes['~state'] = state end
  if state ~= knownState then replies[#replies + 1] = { 'state', state } end
end
