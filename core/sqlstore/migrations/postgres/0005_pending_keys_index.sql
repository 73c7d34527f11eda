-- Reconcile finds the pending records through this index.
-- Run this file outside a transaction.
CREATE INDEX CONCURRENTLY IF NOT EXISTS belay_idempotency_pending ON belay_idempotency (op_key) WHERE state = 'pending';
