package once

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/access"
	"github.com/belay/belay/core/internal/backoff"
)

// waitBackoff paces a request that waits for its key's first request to end.
var waitBackoff = backoff.Policy{Base: 5 * time.Millisecond, Max: 200 * time.Millisecond}

// await asks the store until the key is no longer in flight, or the wait is over.
func (c *Call) await() (idempotent.Result, error) {
	var end time.Time
	for tries := 1; ; tries++ {
		result, err := c.ask()
		if c.ran || !errors.Is(err, idempotent.ErrInFlight) {
			return result, err
		}
		if end.IsZero() {
			end = time.Now().Add(c.guard.Wait)
		}
		left := time.Until(end)
		if left <= 0 || !backoff.Sleep(c.ctx, min(waitBackoff.Delay(tries), left)) {
			return result, err
		}
	}
}

// withTimeLimit returns the context for the store and the handler. It has the request's values,
// but a time limit of its own in place of the request's end: a client that goes must not stop a
// payment half way.
func (c *Call) withTimeLimit() (context.Context, context.CancelFunc) {
	c.watchdog.deadline = time.Now().Add(c.guard.TimeLimit)
	return context.WithDeadline(&c.values, c.watchdog.deadline)
}

// ask asks the store once.
func (c *Call) ask() (idempotent.Result, error) {
	ctx, cancel := c.withTimeLimit()
	defer cancel()

	effect := c.effect
	if c.limits.PastLimit() {
		effect = lookUp
	}
	if c.guard.Source.Window > 0 && len(c.guard.Ring) > 1 {
		return c.askUnderEachKey(ctx)
	}
	result, err := c.askWith(ctx, c.fingerprint, effect)
	if c.isMismatch(err) && c.hashesCanonicalBody() {
		// The first release hashed a protobuf body as it was sent, and its records must still match.
		if asSent, sumErr := c.guard.hasher.Sum(nil, &c.Request, c.owner.anonymous); sumErr == nil {
			return c.askWith(ctx, asSent, effect)
		}
	}
	return result, err
}

// askWith asks the store with one fingerprint. A record may have been written under an older
// encryption key, or under none, so after a mismatch the fingerprint is tried under each in turn.
func (c *Call) askWith(ctx context.Context, fingerprint []byte, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	ring := c.guard.Ring
	for i := 0; ; i++ {
		result, err := c.guard.store.Do(ctx, c.op(c.record, ring.Sign(i, fingerprint)), effect)
		if i == len(ring) || !c.isMismatch(err) {
			return result, err
		}
	}
}

// isMismatch reports whether err is the store's own refusal, and not an error of the handler's.
func (c *Call) isMismatch(err error) bool {
	return !c.ran && errors.Is(err, idempotent.ErrMismatch)
}

func (c *Call) op(record string, fingerprint []byte) idempotent.Op {
	op := idempotent.Op{
		Key: record, Fingerprint: fingerprint, TTL: c.guard.TTL,
		TraceID: c.traceID(), Source: c.source(), RequestID: c.Scope.ID(),
	}
	if c.limits.PastLimit() {
		op.Flags = idempotent.ClaimNever
	}
	return op
}

// traceID returns the ID of the W3C trace that the request belongs to, or else its own.
func (c *Call) traceID() string {
	const parentLen, idStart, idEnd = 55, 3, 35
	parent := c.Request.Header["Traceparent"]
	if len(parent) > 0 && len(parent[0]) >= parentLen && access.IsID(parent[0]) {
		return parent[0][idStart:idEnd]
	}
	return c.Scope.ID()
}
