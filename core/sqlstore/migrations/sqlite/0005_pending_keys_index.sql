-- Reconcile finds the pending records through this index.
CREATE INDEX IF NOT EXISTS belay_idempotency_pending ON belay_idempotency (op_key) WHERE state = 'pending';
