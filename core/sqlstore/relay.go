package sqlstore

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/relay"
)

// Relay hands the outbox's messages to publish, and deletes each one for which it
// returns nil. A message can be published twice, with the same ID, but never before
// the earlier ones with its Key have been. The broker adapters have publish functions.
//
// Keys take turns, and none waits for another. If publish fails or panics, the message is
// tried again after pauses of up to five seconds: for ever, or until [WithRelayDeadLetter]
// gives it up. Only the messages behind it with the same Key wait.
//
// Every instance can run a relay. One works, and another takes over when it stops, or
// one lease ([WithLease]) after it has died. The one that works is woken by each commit
// in its own process and, on a store from pgxstore, in any process. It finds other
// messages within its interval ([WithRelayInterval]).
//
// Relay runs until ctx ends, and returns its error once every call of publish has
// returned. It waits for as long as the database is away, busy, full or read-only. It
// returns an error that only a person can mend, such as a missing table: within a second
// at its start, and later after about a minute.
func (o *Outbox) Relay(ctx context.Context, publish func(context.Context, idempotent.Message) error) error {
	if publish == nil {
		return errors.New("sqlstore: Relay: the publish function is nil")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &relayJob{Outbox: o, table: &outboxTable{db: o.db}}
	r.scheduler = relay.New(ctx, relay.Config{
		Table:      r.table,
		Publish:    (&publisher{Outbox: o, publish: publish}).attempt,
		Publishers: o.publishers,
		Stragglers: o.stragglers,
		Interval:   o.poll,
	})
	l := &leader{
		db:      o.db,
		leases:  []string{relayLease, "outbox retries"},
		step:    r.step,
		standBy: r.standBy,
		failed:  r.failed,
		signals: r.scheduler.Signals(),
		stalled: r.scheduler.Stalled,
	}
	defer l.resign(ctx)

	err := l.run(ctx)
	cancel()
	r.deactivate()
	// What has been published is deleted even now, or it would all be published again.
	ctx = context.WithoutCancel(ctx)
	if err := r.scheduler.Finish(ctx); err != nil {
		o.log.write(ctx, slog.LevelWarn, "sqlstore: the relay stopped before it could delete what it had published, so that will be published again", "error", err)
	}
	return err
}

// Active reports whether a call of [Outbox.Relay] on this value is the one that works. It
// is false while the relay stands by for another instance's.
func (o *Outbox) Active() bool { return o.activeRelays.Load() > 0 }

// relayLease is the row of belay_leaders that says which instance relays.
const relayLease = "outbox"

// indexCheckInterval is how often a relay looks whether the index of lanes exists.
const indexCheckInterval = time.Minute

// relayJob is one call of [Outbox.Relay], as the job of a [leader].
type relayJob struct {
	*Outbox
	table     *outboxTable
	scheduler *relay.Scheduler

	indexChecked  time.Time
	warnedOfIndex bool
	standingBy    bool
	stopWaking    func() // not nil while the relay is active
}

func (r *relayJob) step(ctx context.Context) (time.Duration, error) {
	if r.stopWaking == nil {
		r.stopWaking = r.wakeOnCommits(ctx, r.scheduler)
		r.activeRelays.Add(1)
	}
	if r.standingBy {
		r.standingBy = false
		r.log.write(ctx, slog.LevelInfo, "sqlstore: the relay has taken over")
	}
	if time.Since(r.indexChecked) > indexCheckInterval {
		if err := r.table.checkIndex(ctx); err != nil {
			return 0, err
		}
		r.indexChecked = time.Now()
	}
	pause, err := r.scheduler.Step(ctx)
	if err == nil && !r.table.indexed && !r.warnedOfIndex {
		r.warnedOfIndex = true
		r.log.write(ctx, slog.LevelWarn, "sqlstore: the outbox has no index of keys, so a busy or refused key can slow the others; run Migrate")
	}
	return pause, err
}

func (r *relayJob) standBy(ctx context.Context, taken bool) error {
	r.deactivate()
	if taken && !r.standingBy {
		r.standingBy = true
		r.log.write(ctx, slog.LevelInfo, "sqlstore: the relay stands by, because another instance has the lease")
	}
	return r.scheduler.Suspend(ctx)
}

func (r *relayJob) deactivate() {
	if r.stopWaking != nil {
		r.stopWaking()
		r.stopWaking = nil
		r.activeRelays.Add(-1)
	}
}

func (r *relayJob) failed(ctx context.Context, err error) {
	r.indexChecked = time.Time{} // The index may have been dropped.
	r.log.write(ctx, slog.LevelWarn, "sqlstore: the relay cannot use the database, and will try again", "error", err)
	r.report(ctx, RelayEvent{Err: err})
}

func (o *Outbox) report(ctx context.Context, e RelayEvent) {
	for _, hook := range o.relayHooks {
		hook(ctx, e)
	}
}
