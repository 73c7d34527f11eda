package jointests

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/runner"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/testenv"
)

func TestTheRunnerReconcilesPurgesAndRelaysToTheEnd(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testenv.SQLite(t))
	expiring := idempotent.Op{Key: "expiring", TTL: time.Millisecond}
	f.must(attempt(t.Context(), f.store, expiring, func(context.Context) error { return nil }))
	f.wantError(f.do(func(context.Context) error { return idempotent.ErrOutcomeUnknown }), idempotent.ErrOutcomeUnknown)
	f.endLeases()

	var reconciled, published atomic.Bool
	outbox := sqlstore.NewOutbox(f.store)
	r := runner.New(f.store,
		runner.WithInterval(10*time.Millisecond),
		runner.WithReconcile(func(context.Context, sqlstore.Record) (sqlstore.Resolution, error) {
			reconciled.Store(true)
			return sqlstore.Resolution{}, errors.New("a reconciler that fails does not stop the purge")
		}),
		runner.WithRelay(outbox, func(context.Context, idempotent.Message) error {
			published.Store(true)
			return nil
		}),
		runner.WithConsumer("last words", func(ctx context.Context) error {
			<-ctx.Done()
			return f.store.InTx(context.WithoutCancel(ctx), func(ctx context.Context) error {
				return outbox.Enqueue(ctx, idempotent.Message{Topic: "t"})
			})
		}))
	ctx, stop := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- r.Run(ctx) }()

	testenv.Eventually(t, "the purge", func() error {
		if _, err := f.store.Lookup(ctx, expiring.Key); !errors.Is(err, sqlstore.ErrNotFound) || !reconciled.Load() {
			return errors.New("not yet")
		}
		return r.Ready()
	})
	stop()
	f.must(<-done)
	if !published.Load() {
		t.Error("the relay stopped before it had published what a consumer enqueued as it drained")
	}
}
