package idempotent

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// outcome is what one try of a message came to.
type outcome struct {
	kind outcomeKind
	err  error
}

type outcomeKind uint8

const (
	tookEffect    outcomeKind = iota + 1
	wasDuplicate              // It had taken effect before.
	mustWait                  // Something that this message needs is busy or away.
	storeFailed               // The store did not answer.
	failed                    // The handler failed, which uses an attempt.
	failedForGood             // The handler failed, and no retry can help.
	cannotRun                 // The handler must not run, so the message is given up.
	mustPark                  // Its key has a dead letter.
	wasAbandoned              // A process died while it held the key. The handler did not run.
)

// errProbe is the failure of an effect that only asks a store a question.
var errProbe = errors.New("idempotent: probe")

// try runs the handler at most once.
func (r *run) try(d *delivery, l *lane) outcome {
	if !l.acquire(r.stopping) {
		return outcome{mustWait, r.stopping.Err()}
	}
	defer l.release()

	// A shutdown ends a wait for the store at once. A handler that has started gets the drain time.
	ctx, cancel := context.WithCancel(d.ctx)
	defer cancel()
	a := &attempt{run: r, delivery: d, lane: l}
	unwatch := context.AfterFunc(r.stopping, func() {
		if !a.started.Load() {
			cancel()
		}
	})
	defer unwatch()

	o := a.do(ctx)
	// If the store keeps failing for this key alone, the others must not wait for it.
	const delaysBeforeProbe = 2
	if o.kind == storeFailed && d.delays == delaysBeforeProbe {
		d.storeAnswers = r.checkStore(ctx, d) == nil
	}
	return o
}

// attempt is one try of a message by itself.
type attempt struct {
	*run
	delivery *delivery
	lane     *lane
	started  atomic.Bool

	// These are set if the handler ran.
	ran        bool
	effect     *effectContext // nil if the store is not built on Claim
	handlerErr error
	timedOut   bool
	timeWasCut bool // It timed out after a slow claim had used up a part of its time.
	lostLease  bool
}

func (a *attempt) do(ctx context.Context) outcome {
	d := a.delivery
	parked, err := a.isParked(ctx, d)
	switch {
	case err != nil:
		return outcome{storeFailed, err}
	case parked:
		return a.parkUnlessDone(ctx, d)
	case d.keyErr != nil:
		return outcome{cannotRun, d.keyErr}
	}

	if d.suspect == nil {
		o := a.callStore(ctx)
		if o.kind != wasAbandoned {
			return o
		}
		d.suspect = new(suspect)
	}
	return a.trySuspect(ctx)
}

func (r *run) isParked(ctx context.Context, d *delivery) (bool, error) {
	if r.parking == nil || d.message.Key == "" {
		return false, nil
	}
	return r.parking.Parked(ctx, r.name, d.message)
}

// parkUnlessDone tells a message that must be parked from one that took effect before its
// key had a dead letter.
func (r *run) parkUnlessDone(ctx context.Context, d *delivery) outcome {
	switch err := r.lookUp(ctx, d.key); {
	case err == nil:
		return outcome{kind: wasDuplicate}
	case isTransient(err):
		return refusalOutcome(err)
	}
	return outcome{kind: mustPark}
}

// opOf returns the operation under which d takes effect.
func (r *run) opOf(d *delivery) Op {
	op := Op{Key: d.key, TTL: r.ttl, Source: r.opSource, RequestID: d.message.ID}
	// Once the handler has run here, an abandoned claim is this delivery's own, which an
	// outage kept it from releasing.
	if !d.ran && d.suspect == nil {
		op.Flags |= ClaimUnlessAbandoned
	}
	if d.durable || d.suspect != nil {
		op.Flags |= ClaimDurably
	}
	return op
}

func (a *attempt) callStore(ctx context.Context) outcome {
	op := a.opOf(a.delivery)
	ctx, cancel := a.withStoreLimit(ctx)
	defer cancel()
	result, err := a.store.Do(ctx, op, a.runHandler)
	switch {
	case err == nil && result.Replayed:
		return outcome{kind: wasDuplicate}
	case err == nil:
		return outcome{kind: tookEffect}
	case a.ran:
		return a.classifyFailure(err)
	case errors.Is(err, ErrNotClaimed) && op.Flags&ClaimUnlessAbandoned != 0:
		return outcome{kind: wasAbandoned}
	}
	return refusalOutcome(err)
}

// refusalOutcome says what follows from an error of the store when no handler ran.
func refusalOutcome(err error) outcome {
	isFinal := errors.Is(err, ErrOutcomeUnknown) || errors.Is(err, ErrMismatch)
	switch {
	case errors.Is(err, ErrUnavailable):
		return outcome{storeFailed, err}
	case isFinal && !isTransient(err):
		return outcome{cannotRun, err}
	}
	return outcome{mustWait, err}
}

// runHandler is the effect that the store runs.
func (a *attempt) runHandler(ctx context.Context) ([]byte, error) {
	a.started.Store(true)
	if err := a.stopping.Err(); err != nil {
		return nil, err
	}
	d := a.delivery
	a.noteRun(d)
	a.ran = true
	if e := effectOf(ctx); e != effectOf(d.ctx) {
		a.effect = e
	}

	ctx, cancel, shortened := a.withTimeLimit(ctx)
	defer cancel()
	stopWatching := a.watchHandler(d, a.lane)
	defer stopWatching()
	a.handlerErr = recoverPanic(func() error { return a.handle(ctx, d.message) })

	cause := context.Cause(ctx)
	a.timeWasCut = shortened && errors.Is(cause, context.DeadlineExceeded)
	a.timedOut = a.timeWasCut || errors.Is(cause, errTimeLimit)
	a.lostLease = errors.Is(cause, ErrLeaseLost)
	if a.timedOut && a.handlerErr != nil {
		return nil, fmt.Errorf("%w, after %v: %w", errTimeLimit, a.timeLimit, a.handlerErr)
	}
	return nil, a.handlerErr
}

func (r *run) noteRun(d *delivery) {
	if !d.ran {
		d.ran = true
		r.crashWindow.Add(-1)
	}
}

// classifyFailure decides whether err counts against the message, or comes from an outage that
// must be waited out. The store returned err after the handler had run.
func (a *attempt) classifyFailure(err error) outcome {
	unknown := errors.Is(err, ErrOutcomeUnknown)
	addedByStore := isTransient(err) && !isTransient(a.handlerErr)
	permanent := !addedByStore && a.isPermanentFailure(err)
	switch {
	case a.lostLease && isTransient(err):
		return outcome{mustWait, err}
	case addedByStore && (unknown || !a.timedOut):
		return refusalOutcome(err)
	case isTransient(err) && !permanent && !a.timedOut:
		return outcome{mustWait, err}
	case unknown:
		return outcome{failedForGood, err}
	case a.stopping.Err() != nil, a.timeWasCut:
		return outcome{mustWait, err}
	}

	// When the database goes away under a handler, the handler returns its driver's error,
	// which looks like any other. Only the store can tell the two apart. If the store
	// has just freed the key, it is up. Before a message is given up, it is asked anyway.
	d := a.delivery
	storeIsUp := a.effect != nil && a.effect.released
	if !storeIsUp || permanent || a.isLastAttempt(d) {
		ctx, cancel := a.untilStopping(d.ctx)
		defer cancel()
		if down := a.checkStore(ctx, d); down != nil {
			return outcome{storeFailed, fmt.Errorf("%w, after: %w", down, err)}
		}
	}
	if a.timedOut && !errors.Is(err, errTimeLimit) {
		err = fmt.Errorf("%w, after %v: %w", errTimeLimit, a.timeLimit, err)
	}
	if permanent {
		return outcome{failedForGood, err}
	}
	return outcome{failed, err}
}

func (r *run) isPermanentFailure(err error) bool {
	return IsPermanent(err) || r.isPermanent != nil && r.isPermanent(err)
}

// isTransient reports whether err is one that a store returns for a state that will pass.
func isTransient(err error) bool {
	return errors.Is(err, ErrUnavailable) || errors.Is(err, ErrInFlight) || errors.Is(err, ErrLeaseLost)
}

// untilStopping returns a context with the values of parent that also ends when the run stops.
func (r *run) untilStopping(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	unwatch := context.AfterFunc(r.stopping, cancel)
	return ctx, func() {
		unwatch()
		cancel()
	}
}

// checkStore returns the store's error if it cannot claim a key.
func (r *run) checkStore(ctx context.Context, d *delivery) error {
	_, err := r.touch(ctx, Key(r.namespace, d.key, "probe"), time.Minute)
	if errors.Is(err, ErrUnavailable) {
		return err
	}
	return nil
}

// touch claims key and frees it again, which leaves a record for ttl. It returns how many
// times the key has been claimed while it had a record.
func (r *run) touch(ctx context.Context, key string, ttl time.Duration) (claims int, err error) {
	_, err = r.store.Do(ctx, Op{Key: key, TTL: ttl, Source: r.opSource}, func(ctx context.Context) ([]byte, error) {
		claims = Attempt(ctx)
		return nil, errProbe
	})
	if errors.Is(err, errProbe) {
		return claims, nil
	}
	return 0, err
}

// lookUp returns nil if key is completed, [ErrNotClaimed] if it is free, and otherwise the
// store's refusal.
func (r *run) lookUp(ctx context.Context, key string) error {
	// The effect runs only on a store that ignores the flag.
	_, err := r.store.Do(ctx, Op{Key: key, TTL: r.ttl, Flags: ClaimNever}, func(context.Context) ([]byte, error) {
		return nil, ErrNotClaimed
	})
	return err
}
