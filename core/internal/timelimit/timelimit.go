// Package timelimit carries a handler's time limit to the store that runs the handler.
//
// A time limit is more than a context's deadline. An effect may outlive its caller's
// deadline and still commit. Shortly after its time limit, its transaction is rolled back
// whether or not it has returned, so that its locks and its connection serve others.
package timelimit

import (
	"context"
	"fmt"
	"time"
)

// Grace is how long after its limit a handler may still return, or say that its key must be
// held, before its transaction is rolled back.
const Grace = 250 * time.Millisecond

// ErrExceeded is in the error of an effect whose transaction was rolled back at its limit.
var ErrExceeded = fmt.Errorf("the handler ran past its time limit, so its transaction was rolled back: %w", context.DeadlineExceeded)

// Key is the context key of the limit, which is a [time.Time]. It is for a context that
// answers for it by itself; others use [With].
type Key struct{}

// With returns a context that ends after d, which is also the time limit of the effects
// that run under it.
func With(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	limit := time.Now().Add(d)
	return context.WithDeadline(context.WithValue(ctx, Key{}, limit), limit)
}

// Of returns the time limit that ctx carries, or the zero Time. A context that has been
// detached from the handler's, as by [context.WithoutCancel], has none.
func Of(ctx context.Context) time.Time {
	deadline, ok := ctx.Deadline()
	if !ok {
		return time.Time{}
	}
	limit, _ := ctx.Value(Key{}).(time.Time)
	if deadline.After(limit) {
		return time.Time{}
	}
	return limit
}
