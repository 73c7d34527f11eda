// Package oncetest helps to test code that must take effect once.
//
// [Context] gives a unit test the context of an effect, so that it can call a handler or a
// repository that uses sqlstore.Tx, an outbox or idempotent.Step, with no middleware.
//
// [CheckOnce] looks for the mistakes that only a crash would show, such as a write that goes around
// the effect's transaction. It runs a handler once to see what it changes. Then it runs it again for
// each statement and commit, makes the database fail there, retries as a client would, and reports
// any change that was doubled or lost.
package oncetest

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"

	"github.com/belay/belay/core/idempotent"
)

var errTestEnded = errors.New("oncetest: the test has ended")

// Context returns the context of an effect that runs on store, under a new key, until the test ends.
// Its transaction is then rolled back, so the test leaves none of its writes. Read them through
// the same context. Only what a step writes is committed, since a step has its own transaction.
func Context(t testing.TB, store idempotent.Store) context.Context {
	t.Helper()
	began, testEnded, settled := make(chan context.Context), make(chan struct{}), make(chan error, 1)
	op := idempotent.Op{Key: idempotent.Key("oncetest", rand.Text()), Source: t.Name()}
	go func() {
		_, err := store.Do(context.WithoutCancel(t.Context()), op, func(ctx context.Context) ([]byte, error) {
			began <- ctx
			<-testEnded
			return nil, errTestEnded
		})
		settled <- err
	}()

	select {
	case err := <-settled:
		t.Fatalf("oncetest: the effect did not begin: %v", err)
		return nil
	case ctx := <-began:
		t.Cleanup(func() {
			close(testEnded)
			if err := <-settled; !errors.Is(err, errTestEnded) {
				t.Errorf("oncetest: the effect ended with: %v", err)
			}
		})
		return ctx
	}
}
