-- Returns the commands among ARGV[2..] that this user may not run on the name in ARGV[1].
-- Each is given with its arguments, in which "?" stands for that name.

-- Redis 6 can only be asked by trying, so the arguments are such that nothing is written.
local isAllowed = redis.acl_check_cmd or function(...)
  local reply = redis.pcall(...)
  return not (type(reply) == 'table' and string.find(reply.err or '', 'user executing'))
end

local denied = {}
for i = 2, #ARGV do
  local words = {}
  for word in string.gmatch(ARGV[i], '%S+') do
    words[#words + 1] = word == '?' and ARGV[1] or word
  end
  if not isAllowed(unpack(words)) then denied[#denied + 1] = words[1] end
end
return denied
