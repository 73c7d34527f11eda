package sqlstore

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// claimInTx claims the key in a transaction, which it leaves open if it wins.
func (h *holder) claimInTx(ctx context.Context) (v claimResult, err error) {
	db := h.store.db
	if db.Traits.SingleWriter { // A replay need not wait for the only writer.
		v, err = h.peek(ctx)
		if err != nil || v.attempt == 0 {
			return v, err
		}
	}
	const committed = "SELECT 1 FROM belay_idempotency WHERE op_key = ? AND holder = ? AND outcome_unknown"
	options := h.effect.options
	options.Witness = driver.Statement{Query: db.Bind(committed), Args: []any{h.key, h.token}}
	var backup *backupClaim
	if !options.TimeLimit.IsZero() {
		backup = h.newBackup(ctx)
		options.AtTimeLimit = backup.replaceTx
	}
	var firstAsked time.Time
	options.Claim = func(ctx context.Context, tx *sqldb.Tx) (won bool, table int64, err error) {
		h.asked = time.Now()
		if firstAsked.IsZero() {
			firstAsked = h.asked
		}
		v, err = h.claim(ctx, tx, true)
		wonAfterWaiting := err == nil && v.attempt > 0 && time.Since(firstAsked) >= backupQueueTime/2
		if wonAfterWaiting && !tx.HandedOut() {
			v, err = h.yieldToBackup(ctx, v)
		}
		return v.attempt > 0, v.row.table, err
	}
	h.effect.tx, err = db.Begin(ctx, options)
	if h.effect.tx != nil && backup != nil {
		backup.timer = time.AfterFunc(time.Until(options.TimeLimit)-backupLead, backup.start)
		h.backup = backup
	}

	waitedForRow := !firstAsked.IsZero() && errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	if waitedForRow {
		return claimResult{refusal: idempotent.ErrInFlight}, nil
	}
	return v, err
}

// lockID is a hash of the key, which is the same in every process.
func (h *holder) lockID() int64 { return lockIDOf(h.key) }

func lockIDOf(key []byte) int64 {
	sum := sha256.Sum256(key)
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}
