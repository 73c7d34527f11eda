package sqlstore

import (
	"context"
	"sync"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// backupClaim keeps the key of an effect that is still running at its time limit, when the key was
// claimed in the effect's transaction.
//
// That transaction ends at the limit if the driver then cancels a statement, and otherwise when the
// store rolls it back. Either takes the claim away while the effect runs on. So shortly before the
// limit, the store sends a second claim with the same token and a lease. It waits for the key's row,
// wins when the transaction ends, and is renewed until the effect returns.
//
// A duplicate on another instance may be waiting for the row too, ahead of the backup. So a notice
// goes into belay_leases first, under the hash of the key. Any claim that had to wait looks for it.
type backupClaim struct {
	holder *holder
	ctx    context.Context // It never ends.
	timer  *time.Timer     // calls start

	once    sync.Once
	started bool
	// queued is closed once the claim has had time to reach the row, and answered once it has
	// its answer.
	queued, answered chan struct{}
	stopRenewing     context.CancelFunc
}

const (
	// backupLead is how long before the time limit the backup starts.
	backupLead = 100 * time.Millisecond
	// backupQueueTime is how long its claim is given to reach the row.
	backupQueueTime = 50 * time.Millisecond
)

func (h *holder) newBackup(ctx context.Context) *backupClaim {
	ctx = context.WithoutCancel(ctx)
	leased := newHolder(ctx, h.store, h.op)
	leased.token, leased.op.Flags = h.token, 0
	return &backupClaim{holder: leased, ctx: ctx}
}

// start sends the claim, unless that has been done or the effect has returned.
func (b *backupClaim) start() {
	b.once.Do(func() {
		b.started = true
		b.queued, b.answered = make(chan struct{}), make(chan struct{})
		renewing, stop := context.WithCancel(b.ctx)
		b.stopRenewing = stop
		go func() {
			b.claim()
			b.renew(renewing)
		}()
	})
}

func (b *backupClaim) claim() {
	defer close(b.answered)
	h, db := b.holder, b.holder.store.db
	if !db.Traits.SingleWriter {
		_ = db.Step(b.ctx, 1, func(ctx context.Context) error { return db.Renew(ctx, h.lockID(), nil) })
		defer db.Exec(b.ctx, "DELETE FROM belay_leases WHERE holder = ?", h.lockID()) //nolint:errcheck // It runs out by itself.
	}
	time.AfterFunc(backupQueueTime, func() { close(b.queued) })
	// A store's time-out can be shorter than the wait for the rollback.
	for giveUp := time.Now().Add(time.Second); ; {
		lastTry := time.Now().After(giveUp)
		_, err := h.claimFirst(b.ctx)
		if err == nil || lastTry { // Without a database, no retry can run either.
			return
		}
		time.Sleep(backupQueueTime)
	}
}

func (b *backupClaim) renew(ctx context.Context) {
	lease := b.holder.store.db.Lease
	for backoff.Sleep(ctx, lease/4) {
		try, cancel := context.WithTimeout(ctx, lease/2)
		_ = b.holder.Renew(try) // The next one may succeed.
		cancel()
	}
}

// replaceTx rolls the effect's transaction back at its time limit, and returns once the backup has
// taken its place.
func (b *backupClaim) replaceTx(rollback func()) {
	b.start()
	<-b.queued
	rollback()
	<-b.answered
}

// endBackup is called once the effect's record has been settled. If the effect failed just after the
// backup had started, the backup may have claimed the key since, so endBackup frees it again.
func (h *holder) endBackup(ctx context.Context) {
	b := h.backup
	if b == nil {
		return
	}
	h.backup = nil
	b.timer.Stop()
	b.once.Do(func() {}) // It waits for a start that has begun, and prevents a later one.
	if !b.started {
		return
	}
	b.stopRenewing()
	<-b.answered
	if !h.keepsKey {
		_, _ = h.settle(context.WithoutCancel(ctx), sqldb.FewTries, h.outcome(Failed)) // At worst the lease runs out.
	}
}

// yieldToBackup gives up a claim that was won only because an effect that is still running has lost
// its transaction. It reads on another connection, whose snapshot is not too old.
func (h *holder) yieldToBackup(ctx context.Context, v claimResult) (claimResult, error) {
	db := h.store.db
	if db.Traits.SingleWriter || !db.HasSpare() {
		return v, nil
	}
	const notice = "SELECT 1 FROM belay_leases WHERE holder = ? AND lease_until >= {now}"
	running, err := sqldb.HasRow(ctx, db.Urgent(), driver.Statement{Query: db.Bind(notice), Args: []any{h.lockID()}})
	if running {
		return claimResult{refusal: idempotent.ErrInFlight}, nil
	}
	return v, err
}
