package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/sqlerr"
	"github.com/belay/belay/core/sqlstore/driver"
)

// holder is one call's claim on a key, and its [idempotent.Holder].
type holder struct {
	store *Store
	op    idempotent.Op
	key   []byte
	token int64
	asked time.Time // no later than the claim's first statement

	mu         sync.Mutex
	tx         driver.Tx // nil until it begins; while it is set, the holder has a turn
	marked     bool      // with WithSingleTx, whether the effect has been given tx
	effectOver bool
}

func newHolder(s *Store, op idempotent.Op) *holder {
	if op.Fingerprint == nil {
		op.Fingerprint = []byte{} // Not NULL.
	}
	return &holder{store: s, op: op, key: []byte(op.Key), token: rand.Int64()} //nolint:gosec // Distinct, not secret.
}

// outcome is what a record is settled as.
type outcome struct {
	state   State
	unknown bool
	idempotent.Result
}

func (h *holder) outcome(state State) outcome {
	return outcome{state: state, unknown: state == Pending, Result: idempotent.Result{Expires: time.Now().Add(h.op.TTL), TraceID: h.op.TraceID}}
}

func (h *holder) Renew(ctx context.Context) error {
	s := h.store
	if s.db.Traits.SingleWriter {
		if !s.db.TurnOrDefer(h.token) {
			return nil
		}
		defer s.db.EndTurn(ctx)
	}
	if err := s.db.Extend(ctx, h.token); err != nil {
		return sqldb.Unavailable(err)
	}
	r, err := s.read(ctx, s.db.Pool, h.op.Key)
	switch {
	case err != nil:
		return sqldb.Unavailable(err)
	case r.holder != h.token:
		return idempotent.ErrLeaseLost
	}
	return nil
}

func (h *holder) Complete(ctx context.Context, res idempotent.Result) error {
	success := outcome{state: Success, Result: res}
	tx := h.endEffect()
	if tx == nil {
		_, err := h.settle(ctx, sqldb.ManyTries, success)
		if errors.Is(err, idempotent.ErrUnavailable) {
			return fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, err)
		}
		return err
	}
	sent, err := h.commit(ctx, tx, success)
	switch {
	case err == nil, errors.Is(err, idempotent.ErrLeaseLost):
		return err
	case errors.Is(err, sql.ErrTxDone):
		return h.holdEnded(ctx)
	}
	return h.afterFailedCommit(ctx, sent && !sqlerr.Is(err, sqlerr.Retryable|sqlerr.Rejected), err)
}

// afterFailedCommit finds out what became of a transaction that ended with cause, and
// frees the key if that is safe. It is in doubt if COMMIT was sent and not refused.
func (h *holder) afterFailedCommit(ctx context.Context, inDoubt bool, cause error) error {
	// The transaction has the row's lock, so to free the key waits for it to end, and
	// matches nothing if it committed.
	state, err := h.settle(ctx, sqldb.FewTries, h.outcome(Failed))
	switch {
	case state == Success:
		return nil
	case errors.Is(err, idempotent.ErrLeaseLost) && !h.store.db.SingleTx:
		return err
	case err != nil && inDoubt: // A key that was inserted in the transaction has no row to wait for.
		return fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, sqldb.Unavailable(cause))
	case sqlerr.Is(cause, sqlerr.Rejected):
		return fmt.Errorf("sqlstore: the effect's transaction cannot commit: %w", cause)
	}
	return sqldb.Unavailable(cause)
}

func (h *holder) Release(ctx context.Context) error { return h.abort(ctx, h.outcome(Failed)) }
func (h *holder) Hold(ctx context.Context) error    { return h.abort(ctx, h.outcome(Pending)) }

// abort discards the effect's writes, and settles the record as o.
func (h *holder) abort(ctx context.Context, o outcome) (err error) {
	switch tx := h.endEffect(); {
	case h.store.db.SingleTx:
		// The row stays locked until it says o, so that no waiting duplicate slips in.
		if _, err = h.commit(ctx, tx, o); err == nil {
			return nil
		}
	case tx != nil:
		err = h.rollback(ctx, tx)
	}
	switch {
	case o.unknown:
		return h.hold(ctx)
	case errors.Is(err, sql.ErrTxDone):
		return h.holdEnded(ctx)
	}
	_, err = h.settle(ctx, sqldb.FewTries, o)
	return err
}

// holdEnded keeps the key of an effect that ended its transaction. A commit and a
// rollback look the same from here, so its writes may or may not be there.
func (h *holder) holdEnded(ctx context.Context) error {
	return errors.Join(fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, ErrTxEnded), h.hold(ctx))
}

// hold marks the outcome as unknown, once the transaction is gone.
func (h *holder) hold(ctx context.Context) error {
	if h.store.db.SingleTx { // The key may have gone with it.
		if _, err := h.claimFirst(ctx); err != nil {
			return sqldb.Unavailable(err)
		}
	}
	_, err := h.settle(ctx, sqldb.ManyTries, h.outcome(Pending))
	return err
}

// settle writes o by itself, and returns the state that this holder has left the
// record in: o's, or that of a write whose reply was lost.
func (h *holder) settle(ctx context.Context, tries int, o outcome) (State, error) {
	s, r := h.store, row{Record: Record{State: o.state}, holder: h.token}
	err := s.db.Step(ctx, tries, func(ctx context.Context) error {
		written, err := h.write(ctx, s.db.Autocommit(), o)
		if err != nil || written {
			return err
		}
		found, err := s.read(ctx, s.db.Pool, h.op.Key)
		if err == nil {
			r = found
		}
		return err
	})
	switch {
	case err != nil:
		return "", sqldb.Unavailable(err)
	case r.holder != h.token:
		return "", idempotent.ErrLeaseLost
	}
	return r.State, nil
}

// write settles the record as o, if it is still this holder's to settle.
func (h *holder) write(ctx context.Context, x driver.Executor, o outcome) (written bool, err error) {
	// The claim set an expiry that is late by at most one lease. If that is under a
	// thousandth of the TTL it stays, which spares the database a write to each index.
	spare := h.asked.Add(h.store.db.Lease + h.op.TTL).Sub(o.Expires)
	ttl := sql.NullInt64{Int64: sqldb.Millis(time.Until(o.Expires)), Valid: spare < 0 || spare > h.op.TTL/1000}
	affected, err := x.Exec(ctx, h.store.db.Bind(h.store.queries.settle), string(o.state), o.unknown, o.Value, o.TraceID, ttl, h.key, h.token)
	return affected > 0, err
}
