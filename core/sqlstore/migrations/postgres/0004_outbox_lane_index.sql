-- The relay reads each key's messages through this index. The predicate is always true. It
-- keeps the planner from choosing this index for a search by seq alone.
-- Run this file outside a transaction.
CREATE INDEX CONCURRENTLY IF NOT EXISTS belay_outbox_lane ON belay_outbox (lane, seq) WHERE lane IS NOT NULL;
