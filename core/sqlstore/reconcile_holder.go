package sqlstore

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
)

// stuckHolder is a reconciler's claim on a record. It changes only the record's holder
// and lease until it commits, so an unknown outcome stays unknown if it dies.
type stuckHolder struct {
	*holder
	record     Record
	resolution Resolution
}

// claimStuck returns nil if the record is not stuck, or another caller gets to it first.
func (s *Store) claimStuck(ctx context.Context, key string) (*stuckHolder, error) {
	var r row
	err := s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) (err error) {
		r, err = s.read(ctx, s.db.Pool, key)
		return err
	})
	if err != nil || r.State != Pending || !r.now.After(r.LeaseUntil) || s.db.RenewalDeferred(r.holder) {
		return nil, s.db.Diagnose(ctx, err)
	}
	h := newHolder(ctx, s, idempotent.Op{Key: key, TraceID: r.TraceID, TTL: max(r.Expires.Sub(r.now), time.Hour)})
	h.asked = time.Now()
	h.effect.options.Table = r.table
	affected, err := s.db.Exec(ctx, `UPDATE belay_idempotency SET holder = ?, lease_until = {now} + ?
		WHERE op_key = ? AND holder = ? AND state = 'pending' AND outcome_unknown = ?`, h.token, sqldb.Millis(s.db.Lease), h.key, r.holder, r.OutcomeUnknown)
	if affected == 0 {
		return nil, s.db.Diagnose(ctx, err)
	}
	return &stuckHolder{holder: h, record: r.Record}, nil
}

// Complete commits the resolution, of either kind, with what the reconciler wrote.
func (h *stuckHolder) Complete(ctx context.Context, res idempotent.Result) error {
	_, err := h.effect.get(ctx)
	tx := h.effect.end()
	if err == nil {
		err = h.effect.refusal()
	}
	if err != nil {
		return errors.Join(err, h.Release(ctx))
	}
	err = tx.Commit(ctx, h.fence(tx, outcome{state: h.resolution.state, Result: res, newExpiry: true}))
	switch {
	case errors.Is(err, ErrTxEnded):
		return errors.Join(commitError(err), h.markUnknown(ctx))
	case err != nil:
		return commitError(err)
	}
	h.effect.hooks.afterCommit(ctx)
	return nil
}

// Release leaves the record stuck since the same time as before.
func (h *stuckHolder) Release(ctx context.Context) error {
	if errors.Is(h.effect.rollBack(ctx), ErrTxEnded) {
		return errors.Join(errEndedAndUnknown, h.markUnknown(ctx))
	}
	// With another token, no renewal of this claim counts.
	_, err := h.store.db.Exec(ctx, "UPDATE belay_idempotency SET holder = ?, lease_until = ? WHERE op_key = ? AND holder = ?",
		^h.token, h.record.LeaseUntil.UnixMilli(), h.key, h.token)
	return err
}

// Hold is for a reconciler that cannot tell what it did. No retry may run now.
func (h *stuckHolder) Hold(ctx context.Context) error {
	_ = h.effect.rollBack(ctx) // However it ended, the outcome is unknown.
	return h.markUnknown(ctx)
}

func (h *stuckHolder) markUnknown(ctx context.Context) error {
	_, err := h.store.db.Exec(ctx, "UPDATE belay_idempotency SET outcome_unknown = TRUE WHERE op_key = ? AND holder = ?", h.key, h.token)
	return err
}
