-- Claims KEYS[1], or says why not. Durations are in milliseconds.
local holder, fingerprint, trace_id, lease, ttl = ARGV[1], ARGV[2], ARGV[3], tonumber(ARGV[4]), tonumber(ARGV[5])
local decline_free, decline_abandoned = ARGV[6] == '1', ARGV[7] == '1'
local record = redis.call('HMGET', KEYS[1], 'format', 'state', 'fingerprint', 'holder', 'attempts', 'lease_until')
local format, state = record[1], record[2]

-- Format 2 is a record whose steps bind the key to its fingerprint, even after a failure.
-- A release that knows no steps refuses it, and so cannot repeat them.
local bound = format == '2' and redis.call('HEXISTS', KEYS[1], 'steps') == 1
if format and format ~= '1' and not bound then
  return redis.error_reply('the record has format ' .. format .. ', from a later release')
elseif format and (bound or state ~= 'failed') and record[3] ~= fingerprint then
  return {'mismatch', 0, 0, '', ''}
elseif state == 'success' then
  local result = redis.call('HMGET', KEYS[1], 'value', 'trace_id')
  return {'success', 0, redis.call('PTTL', KEYS[1]), result[1], result[2]}
elseif state == 'unknown' then
  return {'unknown', 0, 0, '', ''}
end

local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local attempts = tonumber(record[5]) or 0
if record[4] == holder then
  -- The client sent this claim before. A copy that arrives after the release is ignored.
  if state ~= 'pending' then
    return {'pending', 0, 0, '', ''}
  end
elseif state == 'pending' and tonumber(record[6]) >= now then
  return {'pending', 0, 0, '', ''}
elseif decline_free or (decline_abandoned and state == 'pending') then
  return {'declined', 0, 0, '', ''}
else
  attempts = attempts + 1
end

redis.call('HSET', KEYS[1], 'format', format or '1', 'state', 'pending', 'fingerprint', fingerprint, 'holder', holder,
  'attempts', attempts, 'trace_id', trace_id, 'lease_until', now + lease)
redis.call('PEXPIRE', KEYS[1], lease + ttl)
return {'claimed', attempts, now, '', ''}
