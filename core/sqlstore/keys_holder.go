package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/internal/timelimit"
	"github.com/belay/belay/core/sqlstore/driver"
)

// holder is one call's claim on a key, and its [idempotent.Holder].
type holder struct {
	store *Store
	op    idempotent.Op
	key   []byte
	token int64
	asked time.Time // no later than the claim's first statement
	// single means that the claim is in the effect's transaction, and has no lease.
	single bool
	effect *effectTx
	// progress is what the record keeps until it is completed.
	progress heldProgress
	// keepsKey means that the key must not be freed, even if the database could not be told so.
	keepsKey bool

	inGate bool
	// backup is nil unless the claim is in a transaction that has a time limit.
	backup *backupClaim
}

func newHolder(ctx context.Context, s *Store, op idempotent.Op) *holder {
	if op.Fingerprint == nil {
		op.Fingerprint = []byte{} // Not NULL.
	}
	token := sqldb.NewToken()
	return &holder{store: s, op: op, key: []byte(op.Key), token: token, effect: s.newEffectTx(ctx, token)}
}

// close gives up what the call holds in this process. It can be called twice.
func (h *holder) close(ctx context.Context) {
	h.endBackup(ctx)
	h.leaveGate()
}

// outcome is what a record is settled as.
type outcome struct {
	state   State
	unknown bool
	idempotent.Result
	// newExpiry means that the claim did not set the record's expiry.
	newExpiry bool
	// resolved means that a reconciler has chosen the state.
	resolved bool
}

func (h *holder) outcome(state State) outcome {
	return outcome{state: state, unknown: state == Pending, Result: idempotent.Result{Expires: time.Now().Add(h.op.TTL), TraceID: h.op.TraceID}}
}

func (h *holder) Renew(ctx context.Context) error {
	s := h.store
	err := s.db.Renew(ctx, h.token, func(x driver.Executor) error {
		r, err := s.read(ctx, x, h.op.Key)
		if err == nil && r.holder != h.token {
			return idempotent.ErrLeaseLost
		}
		return err
	})
	if err == nil || errors.Is(err, idempotent.ErrLeaseLost) {
		return err
	}
	return sqldb.Unavailable(err)
}

func (h *holder) Complete(ctx context.Context, res idempotent.Result) error {
	success := outcome{state: Success, Result: res}
	tx := h.effect.end()
	if refusal := h.effect.refusal(); refusal != nil {
		if held := h.Release(ctx); errors.Is(held, idempotent.ErrOutcomeUnknown) {
			return fmt.Errorf("%w: %w", held, refusal)
		}
		return refusal
	}
	if tx == nil {
		return h.completeWithoutTx(ctx, success)
	}
	err := tx.Commit(ctx, h.fence(tx, success))
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrTxEnded):
		return h.holdEnded(ctx)
	case errors.Is(err, dialect.ErrFenced), errors.Is(err, sqldb.ErrUnchecked):
		return commitError(err)
	case errors.Is(err, timelimit.ErrExceeded) && !tx.HandedOut():
		return h.completeWithoutTx(ctx, success) // The rollback took only the claim.
	}
	return h.afterFailedCommit(ctx, err)
}

func (h *holder) completeWithoutTx(ctx context.Context, success outcome) error {
	began := time.Now()
	r, err := h.settle(ctx, sqldb.ManyTries, success)
	switch {
	case errors.Is(err, idempotent.ErrUnavailable):
		h.keepsKey = true
		return fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, err)
	case err != nil:
		return err
	case r.found: // The write was a second try.
		err = h.store.db.ConfirmRow(ctx, r.writer, h.token)
	default:
		err = h.store.db.ConfirmCommit(ctx, began)
	}
	if err != nil {
		return commitError(err)
	}
	return nil
}

// afterFailedCommit finds out what became of a transaction that ended with cause, and
// frees the key if that is safe.
func (h *holder) afterFailedCommit(ctx context.Context, cause error) error {
	// The transaction has the row's lock, so to free the key waits for it to end, and
	// matches nothing if it committed.
	r, err := h.settle(ctx, sqldb.FewTries, h.outcome(Failed))
	switch {
	case r.State == Success:
		if err := h.store.db.ConfirmRow(ctx, r.writer, h.token); err != nil {
			return commitError(err)
		}
		return nil
	case errors.Is(err, idempotent.ErrLeaseLost) && !h.single:
		return err
	case err == nil && errors.Is(cause, sqldb.ErrInDoubt):
		return sqldb.Unavailable(cause) // The doubt is over: the key was still there to free.
	}
	// A key that was inserted in the transaction has no row to wait for, so a doubt stays.
	return commitError(cause)
}

func (h *holder) Release(ctx context.Context) error { return h.abort(ctx, h.outcome(Failed)) }
func (h *holder) Hold(ctx context.Context) error    { return h.abort(ctx, h.outcome(Pending)) }

// abort discards the effect's writes, and settles the record as o.
func (h *holder) abort(ctx context.Context, o outcome) (err error) {
	tx := h.effect.end()
	if h.single {
		err = tx.CommitClaim(ctx, h.lockID(), h.fence(tx, o))
		if err == nil {
			return nil
		}
		h.effect.noteEnding(err)
	} else {
		err = h.effect.rollBack(ctx)
	}
	switch {
	case o.unknown:
		return h.hold(ctx)
	case errors.Is(err, ErrTxEnded):
		return h.holdEnded(ctx)
	case errors.Is(err, sqldb.ErrUnchecked):
		h.keepsKey = true
		return sqldb.Unavailable(err) // Whoever takes the key over checks again.
	}
	_, err = h.settle(ctx, sqldb.FewTries, o)
	return err
}

// holdEnded keeps the key of an effect that ended its transaction, and whose writes may or may
// not be there.
func (h *holder) holdEnded(ctx context.Context) error {
	return errors.Join(errEndedAndUnknown, h.hold(ctx))
}

// hold marks the outcome as unknown, once the transaction is gone.
func (h *holder) hold(ctx context.Context) error {
	h.keepsKey = true
	if h.single { // The key may have gone with it.
		if _, err := h.claimFirst(ctx); err != nil {
			return sqldb.Unavailable(err)
		}
	}
	_, err := h.settle(ctx, sqldb.ManyTries, h.outcome(Pending))
	return err
}

// settle writes o by itself. If the write matches nothing, it returns the record as this
// holder has left it before, as by a write whose reply was lost.
func (h *holder) settle(ctx context.Context, tries int, o outcome) (row, error) {
	s := h.store
	var found row
	written := false
	err := s.db.Step(ctx, tries, func(ctx context.Context) (err error) {
		written, err = h.write(ctx, o)
		if err != nil || written {
			return err
		}
		found, err = s.read(ctx, s.db.Urgent(), h.op.Key)
		return err
	})
	switch {
	case err != nil:
		return row{}, sqldb.Unavailable(err)
	case written:
		return row{}, nil
	case found.holder != h.token:
		return row{}, idempotent.ErrLeaseLost
	}
	return found, nil
}

// write settles the record as o, if it is still this holder's to settle.
func (h *holder) write(ctx context.Context, o outcome) (written bool, err error) {
	if o.state != Success && h.progress.isInDoubt() {
		return h.writeWithoutProgress(ctx, o)
	}
	db := h.store.db
	affected, err := db.Urgent().Exec(ctx, db.Bind(h.store.queries.settle), h.settleArgs(o)...)
	return affected > 0, err
}

// fence is [holder.write] as the last statement of tx.
func (h *holder) fence(tx *sqldb.Tx, o outcome) dialect.Fence {
	return dialect.Fence{Statement: driver.Statement{Query: tx.Bind(h.store.queries.fence), Args: h.settleArgs(o)}, Rows: 1}
}

func (h *holder) settleArgs(o outcome) []any {
	// The claim set an expiry that is late by at most one lease. If that is under a
	// thousandth of the TTL it stays, which spares the database a write to each index.
	spare := h.asked.Add(h.store.db.Lease + h.op.TTL).Sub(o.Expires)
	expiryIsOff := o.newExpiry || spare < 0 || spare > h.op.TTL/1000
	ttl := sql.NullInt64{Int64: sqldb.Millis(time.Until(o.Expires)), Valid: expiryIsOff}
	format, state, value := h.settled(o)
	return []any{format, string(state), o.unknown, value, o.TraceID, ttl, h.key, h.token}
}
