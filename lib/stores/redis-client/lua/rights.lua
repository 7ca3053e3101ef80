-- Returns the commands among ARGV that this user may not run on KEYS[1], or that the server lacks.
-- Each is given with its arguments, in which "?" stands for that key.

-- Redis 6 can only be asked by trying, so the arguments are such that nothing is written.
local isAllowed = redis.acl_check_cmd or function(...)
  local reply = redis.pcall(...)
  local problem = type(reply) == 'table' and reply.err or ''
  return not (string.find(problem, 'user executing') or string.find(problem, 'Unknown Redis'))
end

local denied = {}
for _, command in ipairs(ARGV) do
  local words = {}
  for word in string.gmatch(command, '%S+') do
    words[#words + 1] = word == '?' and KEYS[1] or word
  end
  -- The check raises an error for a command that was renamed.
  local isKnown, allowed = pcall(isAllowed, unpack(words))
  if not (isKnown and allowed) then denied[#denied + 1] = words[1] end
end
return denied
