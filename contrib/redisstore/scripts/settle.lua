-- Completes, releases or holds KEYS[1]. Returns 0 if the holder no longer has it.
-- Sent twice, it writes the same again.
local holder, state, value, trace_id, expires_at = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
if redis.call('HGET', KEYS[1], 'holder') ~= holder then
  return 0
end

if state == 'success' and redis.call('HDEL', KEYS[1], 'steps') == 1 then
  redis.call('HSET', KEYS[1], 'format', '1')
end
redis.call('HSET', KEYS[1], 'state', state, 'value', value, 'trace_id', trace_id)
redis.call('PEXPIREAT', KEYS[1], expires_at)
return 1
