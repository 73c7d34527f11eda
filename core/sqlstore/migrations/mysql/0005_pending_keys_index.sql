-- Reconcile finds the pending records through this index.
CREATE INDEX /*M! IF NOT EXISTS */ belay_idempotency_pending ON belay_idempotency (state, op_key) ALGORITHM = INPLACE LOCK = NONE;
