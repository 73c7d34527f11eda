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

// claimResult is the database's answer to a claim. If attempt is positive, the caller has won the
// key. Otherwise there is a refusal, or else a stored result to replay.
type claimResult struct {
	attempt int
	refusal error
	stored  idempotent.Result
	// row is the record as it was before the claim. For a new key, only its table is set.
	row row
}

// claimFirst claims the key in statements that commit by themselves.
func (h *holder) claimFirst(ctx context.Context) (v claimResult, err error) {
	db := h.store.db
	if err := ctx.Err(); err != nil {
		return claimResult{}, err
	}
	h.asked = time.Now()
	err = db.Step(ctx, sqldb.FewTries, func(ctx context.Context) (err error) {
		v, err = h.claim(ctx, db.Urgent(), !db.Traits.SingleWriter)
		return err
	})
	if err != nil && ctx.Err() != nil {
		// The claim may have got through, and would keep retries out for a whole lease.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 250*time.Millisecond)
		defer cancel()
		_, _ = h.write(ctx, h.outcome(Failed))
	}
	h.effect.options.Table = v.row.table
	return v, err
}

// leaseStart returns a time at which the lease had not yet begun. If the claim took so long
// that little of the lease is sure to be left, it renews the lease first.
func (h *holder) leaseStart(ctx context.Context) time.Time {
	db := h.store.db
	now := time.Now()
	if now.Sub(h.asked) < db.Lease/3 {
		return h.asked
	}
	ctx, cancel := context.WithTimeout(ctx, db.Lease/2)
	defer cancel()
	if h.Renew(ctx) != nil {
		return h.asked
	}
	return now
}

// peek says what a claim would come to. It only reads, so it never waits for a lock.
func (h *holder) peek(ctx context.Context) (v claimResult, err error) {
	s := h.store
	h.asked = time.Now()
	err = s.db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
		r, err := s.read(ctx, s.db.Urgent(), h.op.Key)
		v = h.evaluate(r)
		return err
	})
	return v, err
}

// claim tries once for the key. To insert first is best for a new key, but on SQLite
// it would make a replay wait for the write lock.
func (h *holder) claim(ctx context.Context, x driver.Executor, insertFirst bool) (claimResult, error) {
	if insertFirst {
		table, err := h.insert(ctx, x)
		if !errors.Is(err, sqldb.ErrContended) {
			return claimResult{attempt: 1, row: row{table: table}}, err
		}
	}
	r, err := h.store.read(ctx, x, h.op.Key)
	if err != nil {
		return claimResult{}, err
	}
	v := h.evaluate(r)
	v.row = r
	switch {
	case v.attempt == 0, r.found && r.holder == h.token:
	case !r.found:
		v.row.table, err = h.insert(ctx, x)
	case r.running() && !r.expired():
		return h.takeFromDead(ctx, x, v)
	default:
		err = h.takeOver(ctx, x, r, v.attempt)
	}
	return v, err
}

// evaluate says what a claim on the record r comes to.
func (h *holder) evaluate(r row) claimResult { return h.applyFlags(r, h.evaluateRecord(r)) }

func (h *holder) evaluateRecord(r row) claimResult {
	switch {
	case r.running() && r.holder == h.token: // An earlier try got through, and its reply was lost.
		return claimResult{attempt: r.Attempts}
	case r.running() && h.store.db.RenewalDeferred(r.holder):
		r.LeaseUntil = r.now
	}
	switch {
	case !r.found, r.expired():
		return claimResult{attempt: 1}
	case r.State == Failed && !r.bound:
		return claimResult{attempt: r.Attempts + 1}
	case !bytes.Equal(r.Fingerprint, h.op.Fingerprint):
		return claimResult{refusal: idempotent.ErrMismatch}
	case r.State == Success:
		left := r.Expires.Sub(r.now) - time.Millisecond // now is rounded.
		return claimResult{row: r, stored: idempotent.Result{Value: r.Value, Replayed: true, Expires: h.asked.Add(left), TraceID: r.TraceID}}
	case r.OutcomeUnknown:
		return claimResult{refusal: idempotent.ErrOutcomeUnknown}
	case r.leased():
		return claimResult{refusal: idempotent.ErrInFlight}
	}
	return claimResult{attempt: r.Attempts + 1}
}

// insert claims a new key, and returns the table that it used.
//
// A claim inside the effect's transaction is written with its outcome unknown. Nobody sees that
// unless the effect commits the transaction itself, and then the key is held even if the
// process dies.
func (h *holder) insert(ctx context.Context, x driver.Executor) (table int64, err error) {
	db := h.store.db
	tx, inTx := x.(*sqldb.Tx)
	query := h.store.queries.insert
	format, value := h.adopt(row{})
	args := []any{
		h.key, newID(h.asked), format, inTx, h.op.Fingerprint, value, h.op.TraceID, h.token,
		sqldb.Millis(db.Lease), sqldb.Millis(db.Lease + h.op.TTL),
	}
	if inTx {
		query = h.store.queries.insertInTx
		args = append(args, tx.ClaimArgs(h.lockID())...)
	}
	if !db.Traits.SearchPath {
		return 0, oneRow(x.Exec(ctx, db.Bind(query), args...))
	}
	var inserted int64
	err = x.Query(ctx, func(r driver.Row) error {
		inserted++
		return r.Scan(&table)
	}, db.Bind(query), args...)
	return table, oneRow(inserted, err)
}

// takeFromDead takes over a key whose lease has run out, unless the last holder's effect
// committed its own transaction before it died.
func (h *holder) takeFromDead(ctx context.Context, x driver.Executor, v claimResult) (claimResult, error) {
	db := h.store.db
	committed, err := db.CommittedEarly(ctx, x, v.row.holder)
	switch {
	case err != nil:
		return claimResult{}, err
	case !committed:
		return v, h.takeOver(ctx, x, v.row, v.attempt)
	}
	const hold = "UPDATE belay_idempotency SET outcome_unknown = TRUE WHERE op_key = ? AND holder = ? AND state = 'pending'"
	_, err = x.Exec(ctx, db.Bind(hold), h.key, v.row.holder)
	return claimResult{refusal: errEndedAndUnknown}, err
}

func (h *holder) takeOver(ctx context.Context, x driver.Executor, r row, attempt int) error {
	db := h.store.db
	id, created, inherited := r.ID, r.Created, r
	if attempt == 1 {
		id, created, inherited = newID(h.asked), r.now, row{}
	}
	format, value := h.adopt(inherited)
	_, inTx := x.(*sqldb.Tx)
	return oneRow(x.Exec(ctx, db.Bind(h.store.queries.takeOver),
		id, format, inTx, h.op.Fingerprint, value, attempt, h.op.TraceID,
		h.token, created.UnixMilli(), sqldb.Millis(db.Lease), sqldb.Millis(db.Lease+h.op.TTL),
		h.key, r.holder, string(r.State), r.OutcomeUnknown, r.stored))
}

// oneRow turns the result of a write that another caller got to first into [sqldb.ErrContended].
func oneRow(affected int64, err error) error {
	matchedNothing := err == nil && affected == 0
	if matchedNothing || IsUniqueViolation(err) {
		return sqldb.ErrContended
	}
	return err
}
