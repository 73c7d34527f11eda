package sqlstore

import (
	"context"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
)

// Do implements [idempotent.Store]. A key in flight gives [idempotent.ErrInFlight] at
// once, but with [WithSingleTx] the call first waits for it, up to the time-out.
//
// If the database refuses to commit because of what the effect did, by breaking a
// deferred constraint or by ignoring a failed statement, the key is freed and the
// error is not [idempotent.ErrUnavailable].
func (s *Store) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	op, err := op.Normalize()
	if err != nil {
		return idempotent.Result{}, err
	}
	h := newHolder(s, op)
	claim := h.claimFirst
	if s.db.SingleTx {
		claim = h.claimInTx
	}
	v, err := claim(ctx)
	if err != nil {
		return idempotent.Result{}, sqldb.Unavailable(err)
	}
	if v.attempt == 0 {
		return v.stored, v.refusal
	}
	c := idempotent.Claim{Op: op, Attempt: v.attempt, Asked: h.asked, Holder: h}
	if !s.db.SingleTx {
		c.Lease = s.db.Lease
	}
	return c.Run(context.WithValue(ctx, holderKey{}, h), effect)
}
