package sqlstore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// claimInTx claims the key in a transaction, which it leaves open if it wins.
func (h *holder) claimInTx(ctx context.Context) (v verdict, err error) {
	db := h.store.db
	if db.Traits.SingleWriter { // A replay need not wait for the only writer.
		if v, err = h.peek(ctx); err != nil || v.attempt == 0 {
			return v, err
		}
	}
	const committed = "SELECT 1 FROM belay_idempotency WHERE op_key = ? AND holder = ? AND outcome_unknown"
	options := h.effect.options
	options.Witness = driver.Statement{Query: db.Bind(committed), Args: []any{h.key, h.token}}
	options.AtTimeLimit = func(rollback func()) { h.outlastTx(context.WithoutCancel(ctx), rollback) }
	var firstAsked time.Time
	options.Claim = func(ctx context.Context, tx *sqldb.Tx) (won bool, table int64, err error) {
		h.asked = time.Now()
		if firstAsked.IsZero() {
			firstAsked = h.asked
		}
		v, err = h.claim(ctx, tx, true)
		if err == nil && v.attempt > 0 && !tx.HandedOut() && time.Since(firstAsked) >= handOverTime/2 {
			v, err = h.yieldToOverrun(ctx, v)
		}
		return v.attempt > 0, v.row.table, err
	}
	h.effect.tx, err = db.Begin(ctx, options)

	waitedForRow := !firstAsked.IsZero() && errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	if waitedForRow {
		return verdict{refusal: idempotent.ErrInFlight}, nil
	}
	return v, err
}

// handOverTime is how long [holder.outlastTx] lets its new claim queue before it rolls back.
const handOverTime = 50 * time.Millisecond

// outlastTx keeps the key of an effect that is still running at its time limit. The rollback
// takes the claim with it, so a claim with a lease takes its place until the effect returns.
//
// A duplicate on another instance may be waiting for the row, ahead of the new claim. So a
// notice goes into belay_leases first, for which any claim that had to wait looks.
func (h *holder) outlastTx(ctx context.Context, rollback func()) {
	db := h.store.db
	if !db.Traits.SingleWriter {
		_ = db.Step(ctx, 1, func(ctx context.Context) error { return db.Renew(ctx, h.lockID(), nil) })
		defer db.Exec(ctx, "DELETE FROM belay_leases WHERE holder = ?", h.lockID()) //nolint:errcheck // It runs out by itself.
	}
	leased := newHolder(ctx, h.store, h.op)
	leased.token = h.token
	claimed := make(chan error)
	go func() {
		_, err := leased.claimFirst(ctx)
		claimed <- err
	}()
	time.Sleep(handOverTime)
	rollback()
	if err := <-claimed; err != nil {
		_, _ = leased.claimFirst(ctx) // Without a database, no retry can run either.
	}

	renewing, stop := context.WithCancel(ctx)
	h.stopRenewing = stop
	go func() {
		for backoff.Sleep(renewing, db.Lease/4) {
			try, cancel := context.WithTimeout(renewing, db.Lease/2)
			_ = leased.Renew(try) // The next one may succeed.
			cancel()
		}
	}()
}

// yieldToOverrun gives up a claim that was won only because an effect that is still running
// has lost its transaction. It reads on another connection, whose snapshot is not too old.
func (h *holder) yieldToOverrun(ctx context.Context, v verdict) (verdict, error) {
	db := h.store.db
	if db.Traits.SingleWriter || !db.HasSpare() {
		return v, nil
	}
	const notice = "SELECT 1 FROM belay_leases WHERE holder = ? AND lease_until >= {now}"
	running, err := sqldb.HasRow(ctx, db.Urgent(), driver.Statement{Query: db.Bind(notice), Args: []any{h.lockID()}})
	if running {
		return verdict{refusal: idempotent.ErrInFlight}, nil
	}
	return v, err
}

// lockID is a hash of the key, which is the same in every process.
func (h *holder) lockID() int64 { return lockIDOf(h.key) }

func lockIDOf(key []byte) int64 {
	sum := sha256.Sum256(key)
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}
