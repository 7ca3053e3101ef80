-- The hash never expires, so what dead processes leave in it is removed here, a page at a time.

-- Waiters that are only silent keep their places for this long, unless their turn comes.
local ABANDONED_AFTER = 60000

local function sweepMember(field, id, name, lockField)
  local lock = open(lockField)
  if lock.id ~= id then
    changes[field], expired = false, expired + 1
  elseif sessionOf(name) then
    local claim = findClaim(lock, name)
    if claim and isWaiter(claim) and silenceOf(lock, claim) > ABANDONED_AFTER then passOver(lock, claim) end
  end
end

local function sweepField(field, value)
  if not string.find(field, '^~[^~]') then
    -- Opening a lock removes its lapsed holders, and has its silent waiters passed over.
    local leaseEnd = string.match(value, '^[^*]%S* %d+ (%d+)')
    if not leaseEnd or leaseEnd + 0 < now then open(field, value) end
  elseif string.find(field, '^~%a+:') then
    if changes[field] == nil and string.match(value, '%d+$') + 0 < now then
      changes[field], expired = false, expired + 1
    end
  else
    local id, name, lockField = string.match(field, '^~(%d+):(%S+) (.*)$')
    if id then sweepMember(field, id, name, lockField) end
  end
end

-- Returns the next cursor, how many fields were seen, and how many had expired.
function operations.sweep(_, request)
  local page, before = call('HSCAN', hash, request.argument, 'COUNT', SWEEP_PAGE), expired
  local fields = page[2]
  for i = 1, #fields, 2 do sweepField(fields[i], fields[i + 1]) end
  return { page[1], #fields / 2, expired - before }
end
