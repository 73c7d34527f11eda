package sqlstore

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/steps"
)

// stuckHolder is a reconciler's claim on a record. It changes only the record's holder,
// lease and steps until it commits, so an unknown outcome stays unknown if it dies.
type stuckHolder struct {
	*holder
	record     Record
	resolution Resolution
}

// claimStuck returns the record as it read it. The holder is nil if the record is not stuck, or another
// caller gets to it first. Unless eager is true, a held record waits for its lease like any other.
func (s *Store) claimStuck(ctx context.Context, key string, eager bool) (*stuckHolder, row, error) {
	var r row
	err := s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) (err error) {
		r, err = s.read(ctx, s.db.Pool, key)
		return err
	})
	due := r.Stuck && (eager || r.now.After(r.LeaseUntil))
	if err != nil || !due || s.db.RenewalDeferred(r.holder) {
		return nil, r, s.db.Diagnose(ctx, err)
	}
	h := newHolder(ctx, s, idempotent.Op{
		Key: key, Fingerprint: r.Fingerprint, TTL: max(r.Expires.Sub(r.now), time.Hour),
		TraceID: r.TraceID, Source: r.Source, RequestID: r.RequestID,
	})
	h.asked = time.Now()
	h.effect.options.Table = r.table
	h.progress.Reconciler = &h.token
	_, value := h.adopt(r)
	affected, err := s.db.Exec(ctx, `UPDATE belay_idempotency SET holder = ?, lease_until = {now} + ?, value = ?
		WHERE op_key = ? AND holder = ? AND state = 'pending' AND outcome_unknown = ?`+sameProgress,
		h.token, sqldb.Millis(s.db.Lease), value, h.key, r.holder, r.OutcomeUnknown, r.stored)
	if affected == 0 {
		return nil, r, s.db.Diagnose(ctx, err)
	}
	return &stuckHolder{holder: h, record: r.Record}, r, nil
}

// run calls resolve under the claim's lease, and commits what it returns.
func (h *stuckHolder) run(ctx context.Context, resolve func(context.Context, Record) (Resolution, error)) error {
	claim := idempotent.Claim{Op: h.op, Attempt: h.record.Attempts, Lease: h.store.db.Lease, Asked: h.asked, Holder: h}
	_, err := claim.Run(h.effect.attach(ctx), func(ctx context.Context) ([]byte, error) {
		err := recovered(func() (err error) {
			h.resolution, err = resolve(ctx, h.record)
			return err
		})
		if err == nil && h.resolution.state == "" {
			err = errLeftAlone
		}
		return h.resolution.value, err
	})
	return err
}

// freeSteps makes the holder's copy of the journal what a retry is to find.
func (h *stuckHolder) freeSteps(ctx context.Context) error {
	if h.progress.isInDoubt() {
		return sqldb.Unavailable(errors.New("a step may not have been stored"))
	}
	data, _ := h.LoadSteps(ctx)
	journal, err := steps.Decode(data)
	if err != nil || data == nil {
		return err
	}
	if h.resolution.undone {
		journal = journal.Reversed()
	}
	journal, err = journal.Resumable()
	if err == nil {
		h.progress.confirm(journal.Encode(), journal.Binding())
	}
	return err
}

// Complete commits the resolution, of either kind, with what the reconciler wrote.
func (h *stuckHolder) Complete(ctx context.Context, res idempotent.Result) error {
	_, err := h.effect.get(ctx)
	tx := h.effect.end()
	if err == nil && h.resolution.state == Failed {
		err = h.freeSteps(ctx)
	}
	if err == nil {
		err = h.effect.refusal()
	}
	if err != nil {
		return errors.Join(err, h.Release(ctx))
	}
	err = tx.Commit(ctx, h.fence(tx, outcome{state: h.resolution.state, Result: res, newExpiry: true, resolved: true}))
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
