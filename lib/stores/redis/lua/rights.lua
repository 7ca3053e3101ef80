-- Returns the commands among ARGV[2..] that this user may not run on the name in ARGV[1].
-- Each is given with its arguments, in which "?" stands for that name. Redis 6 cannot tell.
local denied = {}
for i = 2, redis.acl_check_cmd and #ARGV or 0 do
  local words = {}
  for word in string.gmatch(ARGV[i], '%S+') do
    words[#words + 1] = word == '?' and ARGV[1] or word
  end
  if not redis.acl_check_cmd(unpack(words)) then denied[#denied + 1] = words[1] end
end
return denied
