package steps

import (
	"context"
	"time"

	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/keyring"
)

// RingKey is the context key of the [keyring.Ring] that seals the results of steps.
type RingKey struct{}

// RingOf returns the keys that ctx has for the results of steps.
func RingOf(ctx context.Context) keyring.Ring { return ctxval.Get[keyring.Ring](ctx, RingKey{}) }

// TxKey is the context key of the innermost SQL transaction, which is a [Watcher].
type TxKey struct{}

// Watcher is a transaction that was in a context before a step began. It can still be
// rolled back after the step's result is stored, so the result does not vouch for what the
// step writes to it.
type Watcher interface {
	// WatchWrites returns a function that reports whether this transaction, or one
	// around it, may have been written to since the call.
	WatchWrites(ctx context.Context) (written func(context.Context) bool, err error)
}

// Watch is [Watcher.WatchWrites] on the transaction in ctx, if there is one.
func Watch(ctx context.Context) (written func(context.Context) bool, err error) {
	if w := ctxval.Get[Watcher](ctx, TxKey{}); w != nil {
		return w.WatchWrites(ctx)
	}
	return func(context.Context) bool { return false }, nil
}

// Transactor is the holder of a key in a SQL store, which gives each step a transaction.
type Transactor interface {
	// OneStepAtATime reports whether the database has a single writer.
	OneStepAtATime() bool

	// PrepareStep is called before each step is entered in the journal, and can refuse
	// it. If that turned a claim with no lease into one with a lease, it returns the
	// lease, which the caller must renew from then on.
	PrepareStep(ctx context.Context) (lease time.Duration, err error)

	// RunStep calls work with a transaction of its own. If work succeeds, it calls
	// finish, and commits the journal that finish returns together with what work wrote.
	// finish is told whether work began the transaction.
	RunStep(ctx context.Context, work func(context.Context) error, finish func(begun bool) (Journal, error)) error
}
