-- Tickets and annotations. A ticket is a holder whose name is "t" and the ticket's text.

function operations.transfer(lock, request)
  local name = 't' .. request.argument
  local ticket = findHolder(lock, name)
  if ticket then
    setLease(lock, ticket, request.millis)
    return 1
  end
  local holder = findOrReclaim(lock, request)
  if not holder then return 0 end
  holder.since = format('%d', now)
  rename(lock, holder, name, request.millis)
  return 1
end

function operations.adopt(lock, request)
  local holder = findHolder(lock, request.name)
  if holder then
    setLease(lock, holder, request.millis)
    return holder.token + 0
  end
  local ticket, claim = findHolder(lock, 't' .. request.argument), claimOf(request)
  if not ticket or ticket.access ~= claim.access or ticket.weight ~= claim.weight then return 0 end
  -- A snapshot can bring back a ticket that was used, and its adopter may yet reclaim or tell.
  if pause > 0 then
    -- It came in time, so its ticket must not run out while it is made to wait.
    setLease(lock, ticket, math.max(ticket.time - now, pause + WAITER_TTL))
    return { 'later', pause }
  end
  removeHolder(lock, ticket)
  local voidBefore = changes['~void'] or call('HGET', hash, '~void') or 0
  if ticket.since + 0 < voidBefore + 0 then return 0 end
  addHolder(lock, claim, nextToken(lock.top), request.millis)
  return fence
end

function operations.annotate(lock, request)
  local holder = findHolder(lock, request.name)
  if not holder then return 0 end
  local terms, text = string.match(holder.terms, '^[^\n]*'), request.argument
  holder.terms, lock.changed[holder.name] = text == '' and terms or terms .. '\n' .. text, true
  return 1
end
