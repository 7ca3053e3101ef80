-- A claim is stored as "<session>:<id> <access> <terms> <since> <pid> <host>". Its access is "r"
-- or "w" and then its permits. Its terms are a holder's token, or a waiter's "<ttl>/<token span>".
local function parse(record)
  local name, holder, id, access, terms, origin =
    string.match(record or '', '^((%x+):(%S+)) ([rw]%d+) (%S+) %d+ (.*)$')
  return name
    and { name = name, session = holder, id = id, access = access, terms = terms, owner = origin }
end

-- The field that marks a hash as a lock. Its value is the holders' access.
local ACCESS = '~access'

-- Finds what has a lock's name: nothing ("free"), a "single" holder's record, the hash of a
-- "crowd", or something "foreign".
local function examine(key)
  local lock = {
    key = key,
    claims = base .. key,
    leases = base .. '~leases:' .. key,
    queue = base .. '~queue:' .. key,
  }
  local found = redis.call('TYPE', lock.claims).ok
  if found == 'none' then
    lock.kind = 'free'
  elseif found == 'hash' then
    lock.access = redis.call('HGET', lock.claims, ACCESS)
    lock.kind = lock.access and 'crowd'
  elseif found == 'string' and redis.call('STRLEN', lock.claims) < 1024 then
    lock.record = redis.call('GET', lock.claims)
    lock.holder = parse(lock.record)
    lock.timeLeft = redis.call('PTTL', lock.claims)
    lock.kind = lock.holder and lock.timeLeft >= 0 and 'single'
  end
  lock.kind = lock.kind or 'foreign'
  return lock
end

-- Until when a session's waiters count as alive, and its own clock at its last proof of life.
local function lastProof(lock, waiterSession)
  local proof = redis.call('HGET', lock.claims, '~alive:' .. waiterSession)
  local deadline, clientTime = string.match(proof or '', '^(%d+) (%S+)$')
  return tonumber(deadline) or 0, clientTime
end
