package sqlstore

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// verdict is the database's answer to a claim: an attempt to run, or else a refusal,
// or else a stored result.
type verdict struct {
	attempt int
	refusal error
	stored  idempotent.Result
}

// claimFirst claims the key in statements that commit by themselves.
func (h *holder) claimFirst(ctx context.Context) (v verdict, err error) {
	s := h.store
	if err := ctx.Err(); err != nil {
		return verdict{}, err
	}
	h.asked = time.Now()
	err = s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) (err error) {
		v, err = h.claim(ctx, s.db.Autocommit(), !s.db.Traits.SingleWriter)
		return err
	})
	if err != nil && ctx.Err() != nil {
		// The claim may have got through, and would keep retries out for a whole lease.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		_, _ = h.write(ctx, s.db.Autocommit(), h.outcome(Failed))
	}
	return v, err
}

// claim tries once for the key. To insert first is best for a new key, but on SQLite
// it would make a replay wait for the write lock.
func (h *holder) claim(ctx context.Context, x driver.Executor, insertFirst bool) (verdict, error) {
	if insertFirst {
		if err := h.insert(ctx, x); !errors.Is(err, sqldb.ErrContended) {
			return verdict{attempt: 1}, err
		}
	}
	r, err := h.store.read(ctx, x, h.op.Key)
	if err != nil {
		return verdict{}, err
	}
	v := h.judge(r)
	switch {
	case !r.found:
		err = h.insert(ctx, x)
	case v.attempt > 0 && r.holder != h.token:
		err = h.takeOver(ctx, x, r, v.attempt)
	}
	return v, err
}

func (h *holder) judge(r row) verdict {
	switch {
	case r.running() && r.holder == h.token: // An earlier try got through, and its reply was lost.
		return verdict{attempt: r.Attempts}
	case r.running() && h.store.db.RenewalDeferred(r.holder):
		r.LeaseUntil = r.now
	}
	switch {
	case !r.found, r.expired():
		return verdict{attempt: 1}
	case r.State == Failed:
		return verdict{attempt: r.Attempts + 1}
	case !bytes.Equal(r.Fingerprint, h.op.Fingerprint):
		return verdict{refusal: idempotent.ErrMismatch}
	case r.State == Success:
		left := r.Expires.Sub(r.now) - time.Millisecond // now is rounded.
		return verdict{stored: idempotent.Result{Value: r.Value, Replayed: true, Expires: h.asked.Add(left), TraceID: r.TraceID}}
	case r.OutcomeUnknown:
		return verdict{refusal: idempotent.ErrOutcomeUnknown}
	case r.leased():
		return verdict{refusal: idempotent.ErrInFlight}
	}
	return verdict{attempt: r.Attempts + 1}
}

func (h *holder) insert(ctx context.Context, x driver.Executor) error {
	s := h.store
	args := []any{h.key, newID(h.asked), h.op.Fingerprint, h.op.TraceID, h.token, sqldb.Millis(s.db.Lease), sqldb.Millis(s.db.Lease + h.op.TTL)}
	if s.locksKeys() {
		args = append(args, h.lockID())
	}
	return oneRow(x.Exec(ctx, s.db.Bind(s.queries.insert), args...))
}

func (h *holder) takeOver(ctx context.Context, x driver.Executor, r row, attempt int) error {
	s, id, created := h.store, r.ID, r.Created
	if attempt == 1 {
		id, created = newID(h.asked), r.now
	}
	return oneRow(x.Exec(ctx, s.db.Bind(s.queries.takeOver),
		id, h.op.Fingerprint, attempt, h.op.TraceID, h.token, created.UnixMilli(), sqldb.Millis(s.db.Lease), sqldb.Millis(s.db.Lease+h.op.TTL),
		h.key, r.holder, string(r.State), r.OutcomeUnknown))
}

// oneRow turns the result of a write that another caller got to first into sqldb.ErrContended.
func oneRow(affected int64, err error) error {
	if err == nil && affected == 0 || IsUniqueViolation(err) {
		return sqldb.ErrContended
	}
	return err
}
