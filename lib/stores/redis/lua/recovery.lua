-- Takes locks from their holders, and lets holders put back what a closed generation has lost.

-- Many holders may need longer than the grace period, so it lasts while they keep coming.
local function prolongGrace()
  if closedAt + grace <= now then return end
  closedAt = format('%d', math.max(closedAt + 0, now - math.floor(grace / 2)))
  pause = math.max(pause, closedAt + grace - now)
end

local function evict(lock, holder)
  removeHolder(lock, holder)
  notify(holder, 'lost')
  if isClosed() then changes['~evicted:' .. holder.name] = holder.time end
end

function wasEvicted(name)
  return changes['~evicted:' .. name] or call('HGET', hash, '~evicted:' .. name)
end

-- Holders that a snapshot brought back give way to a later grant that excludes them.
local function makeWay(lock, claim, token)
  -- Sharers all stay: one too many only keeps newcomers out for longer.
  if lock.used == 0 or claim.access == lock.access and claim.access ~= 'w1' then return true end
  if lock.top >= token then return false end
  repeat
    evict(lock, findClaim(lock, lock.first))
    steps = steps - 1
  until lock.used == 0 or steps <= 0
  return true
end

function reclaim(lock, request)
  local token = tonumber(request.token)
  if not token or wasEvicted(request.name) then return nil end
  local waiter = findClaim(lock, request.name)
  if waiter then dequeue(lock, waiter) end
  local holder = claimOf(request)
  if not makeWay(lock, holder, token) then return nil end
  addHolder(lock, holder, token, request.millis)
  fence = math.max(fence, token)
  prolongGrace()
  return holder
end

function operations.evict(lock, request)
  local holder = findHolder(lock, request.name)
  if holder then evict(lock, holder) end
  return holder and 1 or 0
end

-- Adds a holder from format 1, whoever else holds the lock.
function operations.import(lock, request)
  local holder = findHolder(lock, request.name)
  if holder then removeHolder(lock, holder) end
  holder = claimOf(request)
  holder.since, fence = request.argument, math.max(fence, request.token + 0)
  addHolder(lock, holder, request.token + 0, request.millis)
  return 1
end

-- Raises the fence to a token, and returns by how many ms that token is ahead of the clock.
function operations.check(_, request)
  fence = math.max(fence, request.token + 0)
  return math.max(0, math.ceil((request.token - micros) / 1000))
end
