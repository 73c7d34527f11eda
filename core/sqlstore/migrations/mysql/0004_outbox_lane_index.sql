-- The relay reads each key's messages through this index.
CREATE INDEX /*M! IF NOT EXISTS */ belay_outbox_lane ON belay_outbox (lane, seq) ALGORITHM = INPLACE LOCK = NONE;
