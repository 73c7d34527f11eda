package idempotent

import (
	"context"
	"fmt"
	"time"

	"github.com/belay/belay/core/internal/timelimit"
)

const (
	// slowAfter is how long a handler runs before its key counts as waiting.
	slowAfter = 2 * time.Second
	// reportInterval is how long the user's code runs before it is reported, and how often
	// any lasting trouble is reported again.
	reportInterval = time.Minute
	// timeLimitGrace is how long a handler has to return once its context has ended.
	timeLimitGrace = time.Second
)

// errTimeLimit is the cause with which a handler's context ends at its time limit.
var errTimeLimit = fmt.Errorf("idempotent: the handler reached its time limit: %w", context.DeadlineExceeded)

// claimAllowance is how long a claim can take before the wait is taken from the handler's time.
// A store learns the limit before it claims, and rolls back a short grace after it. With this
// allowance, that is when timeLimitGrace ends.
const claimAllowance = timeLimitGrace - timelimit.Grace

// withStoreLimit tells the store when to roll back, whether or not the handler has returned.
func (r *run) withStoreLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.timeLimit == 0 {
		return ctx, func() {}
	}
	return timelimit.With(ctx, r.timeLimit+claimAllowance)
}

// withTimeLimit returns the context for a handler that starts now. It also reports whether
// the store's limit leaves the handler less than its own.
func (r *run) withTimeLimit(ctx context.Context) (_ context.Context, _ context.CancelFunc, shortened bool) {
	if r.timeLimit == 0 {
		return ctx, func() {}, false
	}
	deadline := time.Now().Add(r.timeLimit)
	if storeLimit := timelimit.Of(ctx); !storeLimit.IsZero() && storeLimit.Before(deadline) {
		deadline = storeLimit
		shortened = true
	}
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, errTimeLimit)
	return ctx, cancel, shortened
}

// startWatchdog calls watch on a goroutine of its own, unless stop is called within delay,
// as it nearly always is. stop closes the channel that watch is given, and waits for watch.
func startWatchdog(delay time.Duration, watch func(returned <-chan struct{})) (stop func()) {
	returned, ended := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(delay, func() {
		defer close(ended)
		watch(returned)
	})
	return func() {
		if !timer.Stop() {
			close(returned)
			<-ended
		}
	}
}

// watchHandler keeps a handler that takes long from holding up other keys.
func (r *run) watchHandler(d *delivery, l *lane) (stop func()) {
	delay := slowAfter
	if r.timeLimit > 0 {
		delay = min(delay, r.timeLimit+timeLimitGrace)
	}
	return startWatchdog(delay, func(returned <-chan struct{}) {
		r.watchSlowHandler(d, l, delay, returned)
	})
}

// watchSlowHandler goes on watching a handler that has run for elapsed.
func (r *run) watchSlowHandler(d *delivery, l *lane, elapsed time.Duration, returned <-chan struct{}) {
	l.markSlow(d)
	if r.timeLimit == 0 {
		if !happensWithin(returned, reportInterval-elapsed) {
			r.reportSlow(d, "its handler", reportInterval, returned)
		}
		return
	}
	overdue := r.timeLimit + timeLimitGrace
	if happensWithin(returned, overdue-elapsed) {
		return
	}
	// The key stays with this handler, so that no retry runs beside it.
	l.replace()
	r.reportSlow(d, "its handler, which ignores its time limit,", overdue, returned)
}

// reportSlow reports the message now, and again at intervals until returned is closed.
func (r *run) reportSlow(d *delivery, what string, elapsed time.Duration, returned <-chan struct{}) {
	for {
		r.report(d.ctx, MessageSlow, d.message, fmt.Errorf("%s has taken %v so far", what, elapsed))
		if happensWithin(returned, reportInterval) {
			return
		}
		elapsed += reportInterval
	}
}
