-- Replaces the journal of KEYS[1]'s steps. Returns 0 if the holder no longer has the key.
-- Sent twice, it writes the same again.
local holder, format, journal = ARGV[1], ARGV[2], ARGV[3]
local record = redis.call('HMGET', KEYS[1], 'holder', 'state')
if record[1] ~= holder or record[2] ~= 'pending' then
  return 0
end

redis.call('HSET', KEYS[1], 'format', format, 'steps', journal)
return 1
