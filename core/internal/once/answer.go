package once

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/fingerprint"
	"github.com/belay/belay/core/internal/stored"
	"github.com/belay/belay/core/internal/timelimit"
	"github.com/belay/belay/core/request"
)

// The fields of the access record that say what became of the key, and why.
const (
	outcomeNote = "idempotency"
	errorNote   = "idempotency_error"
)

// answer sends the response of a handler that ran, now that the store has settled its key
// and returned err.
func (c *Call) answer(err error) Served {
	switch {
	case c.keyless && c.disposition == Kept && err == nil:
		c.Scope.Note(outcomeNote, "committed")
	case c.disposition == Kept && err == nil:
		c.Scope.Note(outcomeNote, "stored")
	case c.disposition == Kept, c.failedBecauseOfStore(err):
		return c.dropResponse(err)
	case c.keyless:
		c.Scope.Note(outcomeNote, "rolled_back")
	case errors.Is(err, idempotent.ErrOutcomeUnknown):
		c.Scope.Note(outcomeNote, "held")
	default:
		c.Scope.Note(outcomeNote, "released")
	}
	// The store returns the effect's error as it is, unless it has something to add, such
	// as that the handler ended its own transaction.
	if err != nil && err != c.effectErr { //nolint:errorlint // A wrapped error is the case to report.
		c.report(err)
	}

	switch {
	case c.panicked != nil:
	case !c.failed:
		c.Response.Send()
	case c.Response.Sent():
		c.Exchange.Abort()
	default:
		c.Response.Yield()
		return Failed
	}
	return Answered
}

// failedBecauseOfStore reports whether the store's error explains the handler's failure
// better than the handler's own answer does. That is so if the key was lost, or if the
// handler answered with a server error when it was refused a transaction, or when its
// transaction was rolled back at the time limit.
func (c *Call) failedBecauseOfStore(err error) bool {
	if c.panicked != nil {
		return false
	}
	if errors.Is(err, idempotent.ErrLeaseLost) {
		return true
	}
	serverError := c.failed || c.Response.Status() >= 500
	lostTransaction := errors.Is(err, idempotent.ErrUnavailable) || errors.Is(err, timelimit.ErrExceeded)
	return serverError && lostTransaction && !errors.Is(err, idempotent.ErrOutcomeUnknown)
}

// dropResponse refuses in place of the response of a handler whose work was not committed.
func (c *Call) dropResponse(err error) Served {
	if !c.Response.Sent() {
		c.Response.Discard()
		return c.refuse(err)
	}
	c.Scope.Note(outcomeNote, "unavailable")
	c.report(err)
	c.Exchange.Abort()
	return Answered
}

func (c *Call) refuse(err error) Served {
	refusal, outcome := c.refusalFor(err)
	switch {
	case refusal.Status >= 500:
		c.report(err)
	case refusal.Cause != nil:
		c.Scope.Note(errorNote, refusal.Cause.Error())
	}
	c.Scope.Note(outcomeNote, outcome)
	c.Exchange.Refuse(refusal)
	return Answered
}

// The refusals that are the same for every request.
var (
	errMismatch  = &request.Refusal{Status: 422, Code: request.CodeKeyMismatch, Detail: "This idempotency key was used for a different request."}
	errInFlight  = &request.Refusal{Status: 409, Code: request.CodeKeyInFlight, RetryAfter: time.Second, Detail: "A request with this idempotency key is in progress."}
	errLeaseLost = &request.Refusal{Status: 409, Code: request.CodeLeaseLost, RetryAfter: time.Second, Detail: "The request was interrupted. Retry it with the same idempotency key."}
	errTimedOut  = &request.Refusal{Status: 503, Code: request.CodeHandlerTimeout, RetryAfter: time.Second, Detail: "The request took too long."}
)

// refusalFor returns the answer to err, and the outcome for the access record.
func (c *Call) refusalFor(err error) (refusal *request.Refusal, outcome string) {
	if fault, ok := errors.AsType[*request.Refusal](err); ok {
		return fault, "invalid"
	}
	switch {
	case c.keyless && errors.Is(err, idempotent.ErrOutcomeUnknown): // With no key, a retry is not safe.
		return &request.Refusal{Status: 500, Code: request.CodeInternal}, "error"
	case errors.Is(err, errNoKey):
		return &request.Refusal{Status: 400, Code: request.CodeKeyMissing, Detail: c.guard.Source.whereItGoes()}, "missing"
	case errors.Is(err, fingerprint.ErrConsumed):
		return &request.Refusal{Status: 500, Code: request.CodeBodyConsumed}, "error"
	case errors.Is(err, idempotent.ErrMismatch):
		return errMismatch, "mismatch"
	case errors.Is(err, idempotent.ErrInFlight):
		return errInFlight, "in_flight"
	case errors.Is(err, idempotent.ErrLeaseLost):
		return errLeaseLost, "lease_lost"
	case errors.Is(err, idempotent.ErrUnavailable):
		const detail = "Retry the request with the same idempotency key."
		return &request.Refusal{Status: 503, Code: request.CodeStoreUnavailable, RetryAfter: retryAfter(err), Detail: detail}, "unavailable"
	case errors.Is(err, idempotent.ErrOutcomeUnknown):
		const detail = "A request with this idempotency key may have taken effect. Do not send it again with a new key."
		refusal = &request.Refusal{Status: 409, Code: request.CodeKeyHeld, Detail: detail}
		if c.ran { // It is the store's finding, as when the handler committed its own transaction.
			refusal.Status = 500
		}
		return refusal, "held"
	case errors.Is(err, timelimit.ErrExceeded):
		return errTimedOut, "released"
	}
	return &request.Refusal{Status: 500, Code: request.CodeInternal}, "error"
}

// retryAfter returns the wait that an overloaded store asks for, and at least a second.
func retryAfter(err error) time.Duration {
	var advice interface{ RetryAfter() time.Duration }
	if errors.As(err, &advice) {
		return max(advice.RetryAfter(), time.Second)
	}
	return time.Second
}

// report tells the operator why a request failed. The client is not told.
func (c *Call) report(err error) {
	cause := c.describe(err)
	if !c.Scope.Alert(errorNote, cause) {
		c.Scope.Logger(c.ctx).ErrorContext(c.ctx, "the Idempotent middleware failed", "idempotency_record", c.record, "error", cause)
	}
}

// describe returns the text of err, without the secrets that the request's body had.
func (c *Call) describe(err error) string {
	redactor := c.Scope.Redactor().For(cmp.Or(c.handlerCtx, c.ctx))
	if masked, changed := redactor.Record().Err(err); changed {
		return masked.Error()
	}
	return fmt.Sprint(err) // Unlike a call of Error, this survives a nil pointer.
}

// replay sends a stored response.
func (c *Call) replay(value []byte) Served {
	value, openErr := c.guard.Ring.Open(c.record, value)
	response, decodeErr := stored.Decode(value)
	if err := cmp.Or(openErr, decodeErr); err != nil {
		return c.refuse(fmt.Errorf("web: reading the stored response: %w", err))
	}
	c.Scope.Note(outcomeNote, "replayed")
	var refusal *request.Refusal
	if response.Omitted {
		detail := fmt.Sprintf("The request was carried out with status %d, but its response was too large to keep.", response.Status)
		refusal = &request.Refusal{Status: 410, Code: request.CodeResponseNotKept, Detail: detail}
	}
	c.Exchange.Replay(response, refusal)
	return Answered
}
