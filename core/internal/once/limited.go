package once

import (
	"context"
	"errors"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/ledger"
)

// This file is the guard's side of its work with the rate limiters outside it. A retry
// spends nothing, and a request that is past a limit is answered only if it is a retry.
// When the guard stops such a request it writes nothing, since the limiter sends the
// refusal. Package gate has the limiters' side.

// PassOn returns what a front does with a request that needs no key: [Unguarded], or
// [Answered] if the request is past a limit and must not reach its handler.
func PassOn(ctx context.Context) Served {
	limits := ledger.Of(ctx)
	if limits.PastLimit() {
		limits.Intercept()
		return Answered
	}
	return Unguarded
}

// servePastLimit answers a request that a limiter has refused, if it is a retry.
func (c *Call) servePastLimit() Served {
	c.limits.Intercept()
	if c.identify() != nil || c.guardedOutside() {
		return Answered
	}
	c.noteKey()
	result, err := c.await()
	switch {
	case !c.refundRetry(err):
		return Answered
	case err != nil:
		return c.refuse(err)
	}
	return c.replay(result.Value)
}

// awaitWithinLimits is [Call.await] for a request that the limiters have charged. It tells
// them that the request reached a guard, and how it ended.
func (c *Call) awaitWithinLimits() (result idempotent.Result, err error) {
	if c.limits == nil {
		return c.await()
	}
	_, keysAreLocal := c.guard.store.(*idempotent.MemoryStore)
	c.limits.Guarded(c.ctx, c.guard.TTL+c.guard.TimeLimit, !keysAreLocal)

	// A time-out middleware can answer with a failure while the handler goes on to succeed.
	c.limits.SetMayHaveEffect(true)
	defer func() {
		succeeded := c.ran && c.disposition == Kept && err == nil && c.Response.Status() < 400
		unknown := c.ran && (c.disposition == Held || errors.Is(err, idempotent.ErrOutcomeUnknown))
		c.limits.SetMayHaveEffect(succeeded || unknown)
	}()
	result, err = c.await()
	if !c.ran {
		c.refundRetry(err)
	}
	return result, err
}

// refundRetry takes the store's answer to a request whose handler did not run. If the
// request is a retry, or the store cannot say, it refunds the request and returns true.
//
// A retry whose first request is still running, or is held, counts too. With a 429, its
// client would wait until the key had expired.
func (c *Call) refundRetry(err error) bool {
	if errors.Is(err, errOnlyLooking) {
		return false // The key was free, whatever else the store has to say.
	}
	isRetry := err == nil ||
		errors.Is(err, idempotent.ErrInFlight) ||
		errors.Is(err, idempotent.ErrOutcomeUnknown) ||
		errors.Is(err, idempotent.ErrUnavailable)
	if isRetry {
		c.limits.AnswerRetry(c.ctx, c.ResponseHeader)
	}
	return isRetry
}
