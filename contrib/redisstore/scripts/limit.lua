-- Takes a cost from a counter, settles a cost that was taken, or reads or resets the counter.
--
-- KEYS[1] is the counter, in the form that every release reads and writes.
-- KEYS[2] is the counter's state, which tells a refund whether its units are still there.
-- KEYS[3] names this call. It keeps the reply of a call that changed the counter, so that
-- the same call changes nothing when the client sends it again.
--
-- The reply is packed, since Redis would cut a number's fraction: whether the cost fitted,
-- what is spent, and the window's remaining milliseconds. A receipt follows.
local key, state_key, call_key = KEYS[1], KEYS[2], KEYS[3]
local action, algorithm = ARGV[1], ARGV[2]

local value, state, earlier_reply = unpack(redis.call('MGET', key, state_key, call_key))
if earlier_reply then
  return earlier_reply
end

local function remember(reply)
  redis.call('SET', call_key, reply, 'PX', '10000') -- See maxSendTime.
  return reply
end

local function microseconds()
  local time = redis.call('TIME')
  return time[1] * 1000000 + time[2]
end

local function is_smooth()
  return value and not tonumber(value)
end

if action == 'read' then
  local spent, left = tonumber(value) or 0, math.max(redis.call('PTTL', key), 0)
  if is_smooth() then
    -- The counter drains evenly from when it was written until it expires.
    local was, at = struct.unpack('<dd', value)
    spent = was * left / math.max(left + (microseconds() - at) / 1000, left, 1)
  end
  return struct.pack('<Bdd', 1, spent, left)
end

if action == 'reset' then
  if is_smooth() then
    -- The state must outlast every unit that was charged before the reset.
    local now, life = microseconds(), math.max(redis.call('PTTL', key), redis.call('PTTL', state_key), 1)
    redis.call('SET', state_key, struct.pack('<ddd', now, 0, now), 'PX', life)
  end
  redis.call('DEL', key) -- A window's state is replaced when the next window opens.
  return remember('')
end

-- For 'take', amount is the cost. For 'settle', it is the change of cost.
local amount, capacity = tonumber(ARGV[3]), tonumber(ARGV[4])

if algorithm == 'smooth' then
  -- The value is two doubles: what was spent, and when. The state is three: when it was
  -- made, what has been refunded since then, and when the counter was last reset.
  local per_microsecond, now, spent = tonumber(ARGV[5]), microseconds(), 0
  if value then
    local was, at = struct.unpack('<dd', value)
    spent = math.max(0, was - math.max(0, now - at) * per_microsecond)
  end
  local since, refunded, reset_at = 0, 0, 0
  local has_state = state and #state == 24
  if has_state then
    since, refunded, reset_at = struct.unpack('<ddd', state)
  end
  local function milliseconds_for(units)
    return math.ceil(units / per_microsecond / 1000) + 1
  end

  if action == 'take' then
    -- The margin is for rounding, and is under a tenth of a unit.
    if spent + amount > capacity * (1 + 2 ^ -50) then
      return struct.pack('<Bdd', 0, spent, 0)
    end
    spent = spent + amount
  elseif amount > 0 then
    spent = math.min(spent + amount, per_microsecond * 366 * 86400e6)
  else
    -- This is counter.stillHeld in package ratelimit, which explains it.
    local charged = tonumber(ARGV[6])
    local then_spent, then_at, then_since, then_refunded, then_reset_at = struct.unpack('<ddddd', ARGV[7])
    local drained = math.max(0, now - then_at) * per_microsecond
    local refunded_since = since == then_since and refunded - then_refunded or refunded
    local held = drained < 0.001 and charged or math.max(then_spent - drained - refunded_since, charged - drained, 0)
    local was_reset = reset_at ~= 0 and reset_at ~= then_reset_at
    local refund = was_reset and 0 or math.min(-amount, held, spent)
    spent = spent - refund
    local new_state = struct.pack('<ddd', has_state and since or now, refunded + refund, reset_at)
    redis.call('SET', state_key, new_state, 'PX', milliseconds_for(capacity))
  end

  local reply = struct.pack('<Bddddddd', 1, spent, 0, spent, now, since, refunded, reset_at)
  if amount == 0 then
    return reply
  end
  redis.call('SET', key, struct.pack('<dd', spent, now), 'PX', milliseconds_for(spent))
  return remember(reply)
end

-- The value is what is spent, and expires with the window. The state, which is also the
-- receipt, is a name for this window. Redis keeps a key through its last millisecond, but
-- a client that was told to wait for that has waited enough.
local period, left = ARGV[5], value and redis.call('PTTL', key) or 0
local function name_window(life)
  state = string.sub(call_key, -20)
  redis.call('SET', state_key, state, 'PX', life)
end

if left <= 0 then
  if amount <= 0 then
    return struct.pack('<Bdd', 1, 0, 0)
  end
  redis.call('SET', key, ARGV[3], 'PX', period)
  name_window(period)
  return remember(struct.pack('<Bdd', 1, amount, period) .. state)
end

local spent = tonumber(value)
if action == 'take' and algorithm == 'lockout' and amount > 0 then
  left = period
  redis.call('PEXPIRE', key, period)
  redis.call('PEXPIRE', state_key, period)
end
if action == 'take' and spent + amount > capacity then
  return struct.pack('<Bdd', 0, spent, left)
end
local from_another_window = amount < 0 and state ~= ARGV[7]
if amount == 0 or from_another_window then
  return struct.pack('<Bdd', 1, spent, left)
end
if spent + amount <= 0 then
  redis.call('DEL', key, state_key) -- The next request opens the window.
  return remember(struct.pack('<Bdd', 1, 0, 0))
end
if not state then
  name_window(left) -- A release that writes no state opened the window.
end
redis.call('INCRBY', key, ARGV[3])
return remember(struct.pack('<Bdd', 1, spent + amount, left) .. state)
