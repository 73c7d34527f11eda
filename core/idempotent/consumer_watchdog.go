package idempotent

import (
	"context"
	"fmt"
	"time"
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

func (r *run) withTimeLimit(ctx context.Context) (context.Context, context.CancelFunc) {
	if r.timeLimit == 0 {
		return ctx, func() {}
	}
	return context.WithTimeoutCause(ctx, r.timeLimit, errTimeLimit)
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

// watchHandler keeps a handler that takes long from holding up other keys. abort ends the
// handler's transaction.
func (r *run) watchHandler(d *delivery, l *lane, abort func()) (stop func()) {
	delay := slowAfter
	if r.timeLimit > 0 {
		delay = min(delay, r.timeLimit+timeLimitGrace)
	}
	return startWatchdog(delay, func(returned <-chan struct{}) {
		r.watchSlowHandler(d, l, abort, delay, returned)
	})
}

// watchSlowHandler goes on watching a handler that has run for elapsed.
func (r *run) watchSlowHandler(d *delivery, l *lane, abort func(), elapsed time.Duration, returned <-chan struct{}) {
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
	abort()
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
