package idempotent

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/stall"
)

// keepLease renews c's lease until stop is called. The context that it returns ends
// when the store says that the lease is lost, or has not confirmed it in time.
func keepLease(parent context.Context, c Claim) (_ context.Context, stop func()) {
	parent, stalled := stall.Lease(parent)
	ctx, cancel := context.WithCancelCause(parent)
	// An effect can outlast its caller's context, and so must the renewals.
	renewing, stopRenewing := context.WithCancel(context.WithoutCancel(parent))
	// Most effects end before the first renewal, and never start a goroutine.
	first := time.AfterFunc(c.Lease/3-time.Since(c.Asked), func() {
		if stalled != nil {
			<-stalled
		}
		renew(renewing, c, func() { cancel(ErrLeaseLost) })
	})
	return ctx, func() {
		first.Stop()
		stopRenewing()
		cancel(nil)
	}
}

// renew renews the lease after each third of it, and sooner after a failure. It calls lost when the
// store says that the lease has gone, or when a whole lease has passed with no renewal confirmed.
func renew(ctx context.Context, c Claim, lost func()) {
	// A timer of its own, because a renewal can hang past its deadline.
	lapse := time.AfterFunc(c.Lease-time.Since(c.Asked), lost)
	defer lapse.Stop()
	for ctx.Err() == nil {
		asked := time.Now()
		pause := c.Lease / 3
		try, cancel := context.WithTimeout(ctx, c.Lease/2)
		err := c.Holder.Renew(try)
		cancel()
		switch {
		case err == nil:
			lapse.Reset(c.Lease - time.Since(asked))
		case errors.Is(err, ErrLeaseLost):
			lost()
			return
		default:
			pause = c.Lease / 10
		}
		backoff.Sleep(ctx, pause-time.Since(asked))
	}
}
