package idempotent

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Claim is a key that a [Store] has won for one caller. It is only for the authors of a store,
// whose Do normalizes the Op, claims the key in its own way, and leaves the rest of the contract
// to [Claim.Run].
type Claim struct {
	// Op is the result of [Op.Normalize].
	Op Op
	// Attempt counts the claims of this key, from 1.
	Attempt int
	// Lease is how long the claim lasts unless it is renewed. Zero means that it
	// ends only with its holder, and is never renewed.
	Lease time.Duration
	// Asked is when the request for the claim was sent. The lease began no earlier.
	Asked time.Time
	// Holder writes to the record.
	Holder Holder
}

// Holder changes the record of a claimed key. It is only for the authors of a [Store].
//
// Exactly one of Complete, Release and Hold is called, with a context that never ends, so
// each sets its own time limit. Renew can be called at the same time as any of them, or
// just after.
//
// If the key has passed to another holder, each changes nothing and returns
// [ErrLeaseLost]. It reports the store's own failure as [ErrUnavailable].
type Holder interface {
	// Renew starts the lease again.
	Renew(ctx context.Context) error
	// Complete stores a copy of res's Value and TraceID, until its Expires. In a front
	// tier, they can be those of an earlier call.
	Complete(ctx context.Context, res Result) error
	// Release frees the key, and remembers the attempt. If that would be unsafe, it
	// does as Hold does and returns [ErrOutcomeUnknown].
	Release(ctx context.Context) error
	// Hold keeps the key for its TTL with the outcome unknown.
	Hold(ctx context.Context) error
}

// Run runs effect while it renews the lease, and then settles the record as
// [Store.Do] promises.
func (c Claim) Run(ctx context.Context, effect func(context.Context) ([]byte, error)) (Result, error) {
	detached := context.WithoutCancel(ctx)
	if c.Lease > 0 {
		var stop func()
		ctx, stop = keepLease(ctx, c)
		defer stop()
	}
	e := &effectContext{Context: ctx, claim: c}
	value, err := c.call(detached, e, effect)
	if err == nil && len(value) > MaxValueSize {
		err = fmt.Errorf("%w: the value has %d bytes, more than %d", ErrOutcomeUnknown, len(value), MaxValueSize)
	}
	if err != nil {
		return Result{}, c.fail(detached, e, err)
	}

	res := Result{Value: value, Expires: time.Now().Add(c.Op.TTL), TraceID: c.Op.TraceID}
	if original := e.copyOf; original != nil {
		res.TraceID = original.TraceID
		if original.Expires.Before(res.Expires) {
			res.Expires = original.Expires
		}
	}
	// Even after the lease has run out, this is worth a try: if nobody has taken
	// the key, it saves the effect from running again.
	if err := c.Holder.Complete(detached, res); err != nil {
		return Result{}, err
	}
	return res, nil
}

// call frees the key if effect panics or ends its goroutine.
// If effect fails while the outcome of one of its steps is unknown, so is its own.
func (c Claim) call(detached context.Context, e *effectContext, effect func(context.Context) ([]byte, error)) ([]byte, error) {
	returned := false
	defer func() {
		if !returned {
			e.endSteps()
			c.noteCause(e, errPanicked)
			_ = c.Holder.Release(detached) // The panic goes on to the caller. If this fails, the lease runs out.
		}
	}()
	value, err := effect(e)
	returned = true
	unknownStep := e.endSteps()
	if err != nil && unknownStep != "" && !errors.Is(err, ErrOutcomeUnknown) {
		err = fmt.Errorf("%w, because that of the step %q is: %w", ErrOutcomeUnknown, unknownStep, err)
	}
	return value, err
}

var errPanicked = errors.New("the effect panicked")

// noteCause tells a holder that keeps it why the effect failed.
func (c Claim) noteCause(ctx context.Context, cause error) {
	if holder, ok := c.Holder.(interface{ NoteCause(context.Context, error) }); ok {
		holder.NoteCause(ctx, cause)
	}
}

// fail settles the record of an effect that returned err. It adds to err only what
// changes the caller's next step.
func (c Claim) fail(detached context.Context, ctx *effectContext, err error) error {
	c.noteCause(ctx, err)
	if errors.Is(err, ErrOutcomeUnknown) {
		if notHeld := c.Holder.Hold(detached); notHeld != nil {
			return fmt.Errorf("%w; the key could not be held: %w", err, notHeld)
		}
		return err
	}
	lost := c.Lease > 0 && errors.Is(context.Cause(ctx), ErrLeaseLost)
	notReleased := c.Holder.Release(detached)
	ctx.released = notReleased == nil
	if errors.Is(notReleased, ErrOutcomeUnknown) {
		return fmt.Errorf("%w: %w", notReleased, err)
	}
	if lost && !errors.Is(err, ErrLeaseLost) {
		return fmt.Errorf("%w: %w", ErrLeaseLost, err)
	}
	return err
}
