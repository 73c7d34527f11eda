package once

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
)

// Disposition is what becomes of a key once its handler has run.
type Disposition int32

const (
	undecided Disposition = iota
	// Kept commits the transaction and stores the response.
	Kept
	// Released rolls the transaction back and frees the key.
	Released
	// Held rolls the transaction back and keeps the key, with its outcome unknown.
	Held
)

// errReleased is the effect's error when its response is not to be kept.
var errReleased = errors.New("web: the response is not kept")

// effect runs the handler for the store, and returns the response to keep.
func (c *Call) effect(ctx context.Context) ([]byte, error) {
	if c.ran {
		return nil, errors.New("web: the store ran one request's handler twice")
	}
	c.ran = true
	var contentType string
	if values := c.Request.Header["Content-Type"]; len(values) > 0 {
		contentType = values[0]
	}
	ctx = c.Scope.Redactor().ContextWithBody(ctx, contentType, c.Request.Body)
	c.handlerCtx = ctx

	failure := c.run(ctx)
	if c.panicked != nil {
		c.disposition = Held
	} else {
		c.disposition = c.decide(ctx, failure)
	}

	usedTx := c.noteTxUse(ctx)

	switch {
	case c.disposition == Held:
		c.effectErr = c.withCause(idempotent.ErrOutcomeUnknown, failure)
		return nil, c.effectErr
	case c.disposition == Released:
		c.effectErr = c.withCause(errReleased, failure)
		return nil, c.effectErr
	case c.guard.RequiredTx && !usedTx && c.Response.Status() < 400:
		return nil, errTxUnused
	case c.keyless:
		return nil, nil
	}
	response := c.Response.Encode()
	c.warnOfStoredSecrets(response)
	value, err := c.guard.Ring.Seal(c.record, response)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", idempotent.ErrOutcomeUnknown, err)
	}
	return value, nil
}

// withCause adds to err why the handler failed, for the store to keep with the key. The
// handler's error goes in as text, so that the store does not act on what it wraps.
func (c *Call) withCause(err error, failure Failure) error {
	switch {
	case c.panicked != nil:
		return fmt.Errorf("%w: the handler panicked", err)
	case failure.Err != nil:
		return fmt.Errorf("%w: the handler failed: %s", err, c.describe(failure.Err))
	}
	return fmt.Errorf("%w: the handler answered %d", err, c.Response.Status())
}

// run calls the handler. A panic passes through the store, which frees the key, unless the
// key must be held. Then it waits in c.panicked.
func (c *Call) run(ctx context.Context) Failure {
	c.startWatchdog()
	defer c.stopWatchdog(ctx)
	defer func() {
		chosen := Disposition(c.chosen.Load())
		mayHaveTakenEffect := chosen == Held || chosen == Kept || chosen == undecided && c.Response.Sent()
		if !mayHaveTakenEffect {
			return
		}
		c.panicked = recover()
		if c.panicked != nil && c.panicked != any(http.ErrAbortHandler) {
			// The panic that is raised again no longer has this stack.
			c.Scope.Logger(ctx).Error("a handler panicked, and its idempotency key is held", "stack", string(debug.Stack()))
		}
	}()
	return c.Exchange.Run(ctx, c.guard.MaxResponse)
}

// decide settles the key's disposition, and makes the recorded response agree with it.
func (c *Call) decide(ctx context.Context, failure Failure) Disposition {
	response, chosen := c.Response, Disposition(c.chosen.Load())
	if chosen == undecided && errors.Is(failure.Err, idempotent.ErrOutcomeUnknown) {
		chosen = Held
	}
	gaveUp := response.Status() == 0 && failure.Err == nil && ctx.Err() != nil
	if gaveUp { // Left alone, the handler's silence would be kept as a 200.
		c.Exchange.RecordRefusal(timeoutRefusal(chosen))
	}

	// A handler that failed has no response, or one that tells of a success. Only a
	// handler that asked for that response to be kept is believed.
	keepsItsResponse := chosen == Kept && response.Status() != 0
	c.failed = failure.Err != nil && response.Status() < 400 && !keepsItsResponse
	if failure.Status < 400 {
		failure.Status = 500
	}
	status := failure.Status
	if !c.failed {
		response.WriteHeader(http.StatusOK)
		status = response.Status()
	}

	switch {
	case chosen == Released || chosen == Held:
		return chosen
	case chosen == Kept:
	case response.Sent() && failure.Err != nil:
		return Held // The client has seen a part of the effect.
	case !response.Sent() && !c.guard.Keep(status):
		return Released
	}
	if c.failed {
		c.recordFailure(failure)
	}
	return Kept
}

// timeoutRefusal answers for a handler that gave up in silence. It invites a retry only
// if a retry can run.
func timeoutRefusal(chosen Disposition) *request.Refusal {
	refusal := *errTimedOut
	if chosen == Held {
		refusal.Code, refusal.RetryAfter = request.CodeKeyHeld, 0
	}
	return &refusal
}

// recordFailure records the answer to a failure, so that it can be stored.
func (c *Call) recordFailure(failure Failure) {
	c.failed = false
	c.Scope.Note(errorNote, c.describe(failure.Err))
	if c.Response.Status() != 0 {
		c.Response.Restart()
	}
	if failure.Render != nil {
		failure.Render()
	}
	if c.Response.Status() == 0 {
		c.Exchange.RecordRefusal(&request.Refusal{Status: failure.Status, Code: request.CodeHandlerFailed})
	}
}

// finish is deferred, to see a panic go by.
func (c *Call) finish() {
	if !c.ran {
		return
	}
	if c.disposition == undecided {
		c.Scope.Note(outcomeNote, "released")
	}
	panicking := c.disposition == undecided || c.panicked != nil
	if panicking && !c.Response.Sent() {
		c.Response.Discard()
	}
	c.Response.Release()
	if c.panicked != nil {
		panic(c.panicked)
	}
}
