-- How a lock is laid out in the hash. docs/stores/redis.md describes each field.
--
-- A sole holder's record is the value of the lock's own field. With more claims, that field is the
-- head of a doubly linked list: first the holders, then the waiters in order of arrival. So any
-- claim joins or leaves in a fixed number of steps, and there is no second key that could be lost.

-- Stands for a link that leads nowhere.
local NONE = '-'

-- "[^ ]" matches twice as fast as "%S".
local CLAIM = '^([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) (([^ ]+) ([^ ]+) ([^ ]+) .*)$'
local HEAD = '^%* ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) ([^ ]+) (.*)$'

-- `time` is the end of a holder's lease, or a waiter's ttl. `token` is a word while it waits.
local function parseClaim(entry)
  local previous, following, name, token, time, since, terms, access, weight, span =
    string.match(entry, CLAIM)
  return {
    previous = previous,
    following = following,
    name = name,
    token = token,
    time = time,
    since = since,
    terms = terms,
    access = access,
    weight = weight,
    span = span,
  }
end

local function recordOf(claim)
  return claim.name .. ' ' .. claim.token .. ' ' .. claim.time .. ' ' .. claim.since .. ' ' .. claim.terms
end

local function isWaiter(claim)
  return claim.token == 'wait' or claim.token == 'run'
end

-- A ticket has no session.
local function sessionOf(name)
  return string.match(name, '^([^:]+):')
end

-- The field of a claim or a session in a lock's list. The id tells it from an earlier list's.
local function memberField(lock, name)
  return '~' .. lock.id .. ':' .. name .. ' ' .. lock.field
end

-- Makes a lock of the value of its field. Only one that is stored as a list has an `id`.
local function parseLock(field, value)
  local id, access, used, top, soonest, first, last, waiter, cursor =
    string.match(value or '', HEAD)
  local lock = {
    field = field,
    id = id,
    -- Of the holders, and the sum of their weights.
    access = access,
    used = tonumber(used) or 0,
    -- The highest token that a grant of this lock has reserved.
    top = tonumber(top) or 0,
    -- No lease ends before this.
    soonest = tonumber(soonest) or 0,
    first = first or NONE,
    last = last or NONE,
    waiter = waiter or NONE,
    -- The next holder to check for a lapsed lease, while such a pass is under way.
    cursor = cursor or NONE,
    -- What has been read, by claim name and by session.
    claims = {},
    proofs = {},
    -- The names in either that have changed.
    changed = {},
  }
  if value and not id then
    local holder = parseClaim('- - ' .. value)
    lock.claims[holder.name], lock.first, lock.last = holder, holder.name, holder.name
    lock.access, lock.used = holder.access, holder.weight + 0
    lock.top, lock.soonest = holder.token + holder.span - 1, holder.time + 0
  end
  return lock
end

local function headOf(lock)
  local totals = format('* %s %s %d %d %d ', lock.id, lock.access, lock.used, lock.top, lock.soonest)
  return totals .. lock.first .. ' ' .. lock.last .. ' ' .. lock.waiter .. ' ' .. lock.cursor
end

local function findClaim(lock, name)
  local claim = lock.claims[name]
  if claim == nil and lock.id and name ~= NONE then
    local entry = call('HGET', hash, memberField(lock, name))
    claim = entry and parseClaim(entry)
    lock.claims[name] = claim
  end
  return claim
end

-- How many of a session's claims wait, and when it last asked: on the server's clock and its own.
local function findProof(lock, session)
  local proof = lock.proofs[session]
  if not proof then
    local value = lock.id and call('HGET', hash, memberField(lock, session))
    local waiters, provedAt, sentAt = string.match(value or '0 0 -', '^([^ ]+) ([^ ]+) (.*)$')
    proof = { waiters = waiters + 0, provedAt = provedAt + 0, sentAt = sentAt }
    lock.proofs[session] = proof
  end
  return proof
end

local function silenceOf(lock, waiter)
  return now - findProof(lock, sessionOf(waiter.name)).provedAt
end
