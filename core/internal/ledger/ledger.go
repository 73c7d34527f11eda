// Package ledger keeps, for one request, what each rate limiter has charged it. It is how
// the RateLimit middlewares of a request work with each other, with the Idempotent
// middleware inside them, and with the handler. It knows no transport.
//
// Each limiter adds an [Entry] to the request's context, and each entry points to the one
// outside it. Whoever holds the innermost entry can so reach every charge.
//
// An entry is usually for a request that the limiter admitted. It can also be for one that
// the limiter refused, and that is passed on only in case it is a retry; see
// [Entry.PastLimit]. Package gate explains when that is safe.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/ratelimit"
)

// Entry is one limiter's part in a request. It is also the context that carries it. Its
// methods accept a nil *Entry, which stands for a request that met no limiter.
type Entry struct {
	context.Context
	Outer *Entry

	Limiter *ratelimit.Limiter
	Key     ratelimit.Key
	Charge  *ratelimit.Charge
	// Watcher is nil if the limiter need not know where the request goes.
	Watcher Watcher
	// Refused says that the limiter refused the request.
	Refused bool

	// A time-out middleware can leave the guard running on another goroutine.
	intercepted, retry, mayHaveEffect atomic.Bool
}

// Watcher is told how far a request gets.
type Watcher interface {
	// OnGuarded is called by [Entry.Guarded], for a request that is within the limit.
	OnGuarded(ctx context.Context, keyTTL time.Duration, keysAreShared bool)
	// OnIntercepted is called by [Entry.Intercept], for a request that is past the limit.
	OnIntercepted()
}

type entryKey struct{}

// Value implements [context.Context].
func (e *Entry) Value(key any) any {
	if key == (entryKey{}) {
		return e
	}
	return e.Context.Value(key)
}

// Of returns the innermost entry that ctx carries, or nil. ctx can be a *gin.Context.
func Of(ctx context.Context) *Entry { return ctxval.Get[*Entry](ctx, entryKey{}) }

// PastLimit reports whether a limiter has refused the request. A guard must then run no
// handler and claim no key. It may answer only if the request is a retry.
//
// Limiters inside the one that refused add no entries, so the refusal is the innermost.
func (e *Entry) PastLimit() bool { return e != nil && e.Refused }

// Intercept records that a request which is past a limit has come to middleware of Belay's that
// keeps it from its handler: a guard, or rules that refuse it. It does nothing for another request.
func (e *Entry) Intercept() {
	if e.PastLimit() {
		e.intercepted.Store(true)
		e.Watcher.OnIntercepted()
	}
}

// Intercepted reports whether [Entry.Intercept] has recorded that.
func (e *Entry) Intercepted() bool { return e.intercepted.Load() }

// Guarded records that a guard is about to keep the request's key for keyTTL. For that
// long, the limiters will pass the request's retries on to the guard. keysAreShared says
// that other instances can answer those retries too.
func (e *Entry) Guarded(ctx context.Context, keyTTL time.Duration, keysAreShared bool) {
	for ; e != nil; e = e.Outer {
		if e.Watcher != nil {
			e.Watcher.OnGuarded(ctx, keyTTL, keysAreShared)
		}
	}
}

// AnswerRetry records that a guard will answer the request without running its handler,
// because the request is or may be a retry. It refunds every charge, and corrects header,
// which is the response's.
func (e *Entry) AnswerRetry(ctx context.Context, header map[string][]string) {
	if e == nil {
		return
	}
	e.retry.Store(true)
	_ = e.Refund(ctx) // The limiter has logged a failure.
	if header != nil {
		e.Describe(header)
	}
}

// AnsweredRetry reports whether [Entry.AnswerRetry] was called.
func (e *Entry) AnsweredRetry() bool { return e.retry.Load() }

// SetMayHaveEffect records whether the request has taken effect or yet may, whatever its
// response says. Such a request is not refunded as a failure.
func (e *Entry) SetMayHaveEffect(may bool) {
	for ; e != nil; e = e.Outer {
		e.mayHaveEffect.Store(may)
	}
}

// MayHaveEffect returns what [Entry.SetMayHaveEffect] last recorded.
func (e *Entry) MayHaveEffect() bool { return e.mayHaveEffect.Load() }

// Refund refunds every charge that has not been settled.
func (e *Entry) Refund(ctx context.Context) error {
	var errs []error
	for ; e != nil; e = e.Outer {
		if err := e.Charge.Refund(ctx); !errors.Is(err, ratelimit.ErrSettled) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// ForLimiter calls do with each of l's entries. It fails if there is none.
func (e *Entry) ForLimiter(l *ratelimit.Limiter, do func(*Entry) error) error {
	if l == nil {
		return errors.New("web: the limiter is nil")
	}
	var errs []error
	for ; e != nil; e = e.Outer {
		if e.Limiter == l {
			errs = append(errs, do(e))
		}
	}
	if len(errs) == 0 {
		return fmt.Errorf("web: the request has not passed through a RateLimit middleware with the limiter %s", l.Name())
	}
	return errors.Join(errs...)
}
