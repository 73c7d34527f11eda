package sqlstore

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/sqldb"
)

// Do implements [idempotent.Store]. A key in flight gives [idempotent.ErrInFlight] at
// once, but with [WithSingleTx] the call first waits for it, up to the time-out.
//
// A success means that the whole of the effect's transaction was committed. If the database
// refuses it because of what the effect did, or has rolled it back while the effect went on,
// the key is freed and the error is not [idempotent.ErrUnavailable]. If the effect committed
// a part of it, the key is held and the error is [ErrTxEnded].
//
// A result that a synchronous standby has not confirmed is neither reported nor replayed. The
// error is then both [idempotent.ErrOutcomeUnknown] and [idempotent.ErrUnavailable].
func (s *Store) Do(ctx context.Context, op idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	op, err := op.Normalize()
	if err != nil {
		return idempotent.Result{}, err
	}
	ctx = ctxval.Request(ctx)
	s.db.Callers.Add(1)
	defer s.db.Callers.Add(-1)
	h := newHolder(ctx, s, op)
	h.single = s.db.SingleTx
	defer h.close(ctx)

	v, err := h.acquire(ctx)
	if err != nil {
		return idempotent.Result{}, sqldb.Unavailable(err)
	}
	if v.attempt == 0 {
		return s.answer(ctx, v)
	}
	h.op.Flags = 0 // They do not apply when the holder has to claim its key again.
	c := idempotent.Claim{Op: op, Attempt: v.attempt, Holder: h}
	if !h.single {
		c.Lease, c.Asked = s.db.Lease, h.leaseStart(ctx)
		h.effect.options.Renewed = true
	}
	res, err := c.Run(h.effect.attach(ctx), effect)
	s.txUse.note(op.Source, h.effect.wanted.Load())
	if err != nil {
		return idempotent.Result{}, h.effect.explain(err)
	}
	s.db.NoteConfirmed(h.token)
	h.close(ctx) // What runs after the commit may ask for the same key.
	h.effect.hooks.afterCommit(ctx)
	return res, nil
}

// answer is the result of a call that did not win its key.
func (s *Store) answer(ctx context.Context, v claimResult) (idempotent.Result, error) {
	if v.refusal != nil {
		return idempotent.Result{}, v.refusal
	}
	if err := s.db.ConfirmRow(ctx, v.row.writer, v.row.holder); err != nil {
		return idempotent.Result{}, commitError(err)
	}
	return v.stored, nil
}

// acquire claims the key, or finds out why it cannot.
//
// A claim can wait for a row that another instance has locked, and holds a connection while
// it does. So only one call for each key passes its gate. The others read the row, which
// answers most of them, and otherwise wait without a connection.
func (h *holder) acquire(ctx context.Context) (claimResult, error) {
	s := h.store
	if h.op.Flags&idempotent.ClaimNever != 0 {
		return h.peek(ctx)
	}
	if overload := h.overload(ctx); overload != nil {
		v, err := h.peek(ctx) // A replay needs no transaction.
		if err == nil && v.attempt > 0 {
			err = overload
		}
		return v, err
	}
	var timeout <-chan time.Time
	for {
		opened := s.gates.enter(h.op.Key)
		if opened == nil {
			break
		}
		if v, err := h.peek(ctx); err != nil || v.attempt == 0 {
			return v, err
		}
		if timeout == nil {
			timeout = time.After(s.db.Timeout)
		}
		select {
		case <-opened:
		case <-timeout:
			return claimResult{refusal: idempotent.ErrInFlight}, nil
		case <-ctx.Done():
			return claimResult{}, ctx.Err()
		}
	}
	h.inGate = true

	stop := s.db.SweepWhileWaiting(ctx, h.key)
	claim := h.claimFirst
	switch {
	case h.single && h.op.Flags&idempotent.ClaimDurably != 0:
		claim = h.claimDurably
	case h.single:
		claim = h.claimInTx
	}
	v, err := claim(ctx)
	stop()
	// Until an effect's transaction ends, other calls cannot see its claim, and would wait for it.
	if !h.single || err != nil || v.attempt == 0 {
		h.leaveGate()
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		go s.db.Sweep(ctx, h.key) // The deadline may have come before the first sweep.
	case err == nil && v.attempt > 0 && v.row.running():
		go s.db.Sweep(ctx, h.key) // The last holder's transaction may still have its locks.
	}
	return v, err
}
