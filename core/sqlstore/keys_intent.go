package sqlstore

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
)

// A claim inside the effect's transaction is rolled back by a crash, so nobody could tell that
// the effect had begun. For [idempotent.ClaimDurably], the store first commits an intent: a
// failed record whose lease_until is 0. The transaction takes that record over, so a crash
// brings it back.
//
// An intent leaves the key free. No retry waits for a lease, no reconciler is called, and a release
// that knows no intents sees one more failed attempt.

// intentToken is the holder of the intent that goes with a claim's token.
func intentToken(token int64) int64 { return token ^ 1 }

func (r row) isIntent() bool { return r.State == Failed && r.LeaseUntil.UnixMilli() == 0 }

// abandoned reports whether a record that can be claimed was left by a holder that died.
func (r row) abandoned() bool {
	holderDied := r.running() && !r.released()
	return r.found && !r.expired() && (holderDied || r.isIntent())
}

// applyFlags changes the result for r as the operation's flags ask.
func (h *holder) applyFlags(r row, v claimResult) claimResult {
	switch {
	case v.attempt == 0, r.found && r.holder == h.token:
	case r.isIntent() && r.holder == intentToken(h.token):
		v.attempt = r.Attempts // The intent has counted this attempt.
	case h.op.Flags.Declines(r.abandoned()):
		return claimResult{refusal: idempotent.ErrNotClaimed}
	}
	return v
}

// claimDurably is [holder.claimInTx] after an intent.
func (h *holder) claimDurably(ctx context.Context) (claimResult, error) {
	db := h.store.db
	var v claimResult
	var waitsForRow bool
	err := db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
		h.asked = time.Now()
		r, err := h.store.read(ctx, db.Urgent(), h.op.Key)
		if err != nil {
			return err
		}
		v = h.evaluate(r)
		needsNoIntent := r.abandoned() && !r.leased() || r.released()
		if needsNoIntent {
			// It is an intent already, or its steps keep it pending. Its holder may be alive, which
			// only the row's lock can tell.
			v = claimResult{attempt: r.Attempts}
			return nil
		}
		if v.attempt == 0 {
			return nil
		}
		err = h.writeIntent(ctx, r)
		waitsForRow = ctx.Err() != nil
		return err
	})
	if err == nil && v.attempt == 0 {
		return v, nil
	}
	if err == nil {
		v, err = h.claimInTx(ctx)
	}
	if err != nil || v.attempt == 0 {
		h.withdrawIntent(ctx)
	}
	if waitsForRow && errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return claimResult{refusal: idempotent.ErrInFlight}, nil
	}
	return v, err
}

// writeIntent makes an intent of r, which is free. It returns [sqldb.ErrContended] if r has changed.
func (h *holder) writeIntent(ctx context.Context, r row) error {
	const (
		insert = "INSERT INTO belay_idempotency (" + batchColumns + ") VALUES (?, ?, ?, ?, {now} + ?, 1, 1, {now}, 'failed', FALSE, ?, 0)"
		update = "UPDATE belay_idempotency SET holder = ?, attempts = attempts + 1, lease_until = 0 WHERE op_key = ? AND holder = ? AND state = 'failed'"
		remove = "DELETE FROM belay_idempotency WHERE op_key = ? AND holder = ? AND expires_at <= {now}"
	)
	db := h.store.db
	x, intent := db.Autocommit(), intentToken(h.token)
	if r.found && !r.expired() {
		return oneRow(x.Exec(ctx, db.Bind(update), intent, h.key, r.holder))
	}
	if r.found {
		if _, err := x.Exec(ctx, db.Bind(remove), h.key, r.holder); err != nil {
			return err
		}
	}
	return oneRow(x.Exec(ctx, db.Bind(insert+db.Dialect.IfNew()),
		h.key, newID(h.asked), h.op.Fingerprint, h.op.TraceID, sqldb.Millis(db.Lease+h.op.TTL), intent))
}

// intentCleanupTime limits the removal of an intent that no effect followed. If that fails, the
// message is treated as one that a crash interrupted, which costs a little time.
const intentCleanupTime = 250 * time.Millisecond

func (h *holder) withdrawIntent(ctx context.Context) {
	const withdraw = "UPDATE belay_idempotency SET attempts = attempts - 1, lease_until = 1 WHERE op_key = ? AND holder = ? AND lease_until = 0"
	db := h.store.db
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), intentCleanupTime)
	defer cancel()
	_, _ = db.Autocommit().Exec(ctx, db.Bind(withdraw), h.key, intentToken(h.token))
}
