package idempotent

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/belay/belay/core/internal/safelog"
)

// deliveryOverhead is about what a queued message costs in memory besides its contents.
const deliveryOverhead = 400

// outageBackoff paces the waits that use no attempt.
var outageBackoff = Backoff{Base: 5 * time.Millisecond, Max: time.Second, Jitter: 0.5}

// delivery is one arrival of a message, and how far it has got. Each call of [run.advance]
// moves it on by one try. It is then either done or postponed, so whoever called is free
// to do other work during the pause.
type delivery struct {
	message Message

	// These belong to the queue.
	size     int
	arrival  uint64
	keyQueue *keyQueue
	next     *delivery // with the same message key

	// These are set by prepare.
	ctx     context.Context
	key     string // the Op's
	keyErr  error
	durable bool // a crash in its handler must leave a trace

	ran      bool    // whether the handler has been called
	alone    bool    // whether it must stay out of batches
	attempts int     // that failed
	earlier  []error // of the attempts that were retried
	delays   int     // tries that used no attempt
	suspect  *suspect
	letter   *pendingLetter // set once it has been given up

	postponed   bool
	pause       time.Duration
	delayCause  error // why it is postponed, or nil after a failed attempt
	storeIsDown bool
	// storeAnswers is set if the store failed for this key while it answered for another.
	storeAnswers bool

	done bool
	err  error // nil if the message can be acknowledged
}

// pendingLetter is a dead letter that has still to be written.
type pendingLetter struct {
	step     MessageStep // to report once it is
	cause    *MessageError
	failures int
}

func newDelivery(m Message) *delivery {
	return &delivery{message: m, size: m.size() + deliveryOverhead}
}

// prepare derives the message's context and key, once.
func (r *run) prepare(d *delivery) {
	if d.ctx != nil {
		return
	}
	m := d.message
	d.ctx = safelog.Redactor(r.log).ContextWithBody(r.work, m.Headers.Get("Content-Type"), m.Value)
	for _, derive := range r.contexts {
		d.ctx = derive(d.ctx, m)
	}
	d.key, d.keyErr = r.keyOf(m)
	d.durable = m.Redelivered || r.crashWindow.Load() > 0
}

func (r *run) keyOf(m Message) (string, error) {
	var id string
	err := recoverPanic(func() (err error) {
		id, err = r.key(m)
		return err
	})
	if err == nil && id == "" {
		err = errors.New("it is empty")
	}
	if err != nil {
		return m.digest(r.namespace), fmt.Errorf("deriving the message's key: %w", err)
	}
	return Key(r.namespace, id), nil
}

// advance gives d its next try.
func (r *run) advance(d *delivery, l *lane) {
	r.prepare(d)
	d.postponed = false
	d.storeIsDown = false
	d.delayCause = nil

	switch {
	case r.stopping.Err() != nil:
		r.finish(d, MessageReturned, r.stopping.Err())
	case d.letter != nil:
		r.writeLetter(d)
	case r.returned.holdsBack(d):
		r.finish(d, MessageReturned, ErrParked)
	case r.isOwnLetter(d.message):
		r.finish(d, MessageSkipped, nil)
	default:
		r.apply(d, r.try(d, l))
	}
}

func (r *run) isOwnLetter(m Message) bool {
	mark := m.Headers.Get(deadMarkHeader)
	return mark != "" && r.subscription != "" && mark == letterMark(r.name, r.subscription, m.Topic)
}

// apply decides what follows from the outcome of a try.
func (r *run) apply(d *delivery, o outcome) {
	switch {
	case o.kind == tookEffect:
		r.batches.noteSuccess(1)
		r.finish(d, MessageApplied, nil)
	case o.kind == wasDuplicate:
		r.finish(d, MessageDuplicate, nil)
	case r.stopping.Err() != nil: // The shutdown may be what made it fail.
		r.finish(d, MessageReturned, r.stopping.Err())
	case o.kind == mustWait, o.kind == storeFailed:
		r.delay(d, o.err)
		d.storeIsDown = o.kind == storeFailed && !d.storeAnswers
	case o.kind == failed && !r.isLastAttempt(d):
		d.attempts++
		if len(d.earlier) < maxEarlierErrors {
			d.earlier = append(d.earlier, o.err)
		}
		r.report(d.ctx, MessageRetried, d.message, o.err)
		d.postpone(r.backoff.Delay(d.attempts))
	case o.kind == failed, o.kind == failedForGood:
		d.attempts++
		r.giveUp(d, MessageDeadLettered, o.err)
	case o.kind == mustPark:
		r.giveUp(d, MessageParked, ErrParked)
	default:
		r.giveUp(d, MessageDeadLettered, o.err)
	}
}

func (r *run) isLastAttempt(d *delivery) bool { return d.attempts+1 >= r.attempts }

func (d *delivery) postpone(pause time.Duration) {
	d.postponed = true
	d.pause = pause
	d.alone = true
}

// delay postpones d without using an attempt.
func (r *run) delay(d *delivery, cause error) {
	d.delays++
	d.delayCause = cause
	r.report(d.ctx, MessageDelayed, d.message, cause)
	if d.delays >= delaysWorthLogging {
		r.logMessage(d.ctx, MessageDelayed, d.message, cause)
	}
	d.postpone(outageBackoff.Delay(d.delays))
}

// giveUp makes writing a dead letter the next thing that is tried for d.
func (r *run) giveUp(d *delivery, step MessageStep, last error) {
	cause := &MessageError{Consumer: r.name, Key: d.key, Attempts: d.attempts, Err: last, source: r.subscription}
	if step != MessageParked { // An earlier error could hide that the letter is only parked.
		cause.earlier = new(d.earlier)
	}
	if r.deadLetter == nil {
		r.finish(d, MessageReturned, fmt.Errorf("idempotent: a message failed, and the consumer has nowhere to put dead letters: %w", cause))
		return
	}
	d.letter = &pendingLetter{step: step, cause: cause}
	d.postpone(0)
}

func (r *run) writeLetter(d *delivery) {
	letter := d.letter
	stopWatching := startWatchdog(reportInterval, func(returned <-chan struct{}) {
		r.reportSlow(d, "writing its dead letter", reportInterval, returned)
	})
	err := recoverPanic(func() error { return r.deadLetter(d.ctx, d.message, letter.cause) })
	stopWatching()

	switch {
	case err == nil:
		r.finish(d, letter.step, letter.cause)
	case errors.Is(err, ErrUnavailable):
		r.delay(d, err)
	default:
		letter.failures++
		r.report(d.ctx, MessageDelayed, d.message, err)
		if letter.failures < r.attempts {
			d.postpone(r.backoff.Delay(letter.failures))
			return
		}
		r.finish(d, MessageReturned, fmt.Errorf("idempotent: writing a dead letter: %w; the message had failed with: %w", err, letter.cause))
	}
}

// finish ends the delivery with one of the last steps.
func (r *run) finish(d *delivery, step MessageStep, cause error) {
	d.done = true
	r.report(d.ctx, step, d.message, cause)
	if step != MessageReturned {
		r.returned.remove(d)
		return
	}
	d.err = cause
	r.returned.add(d)
	isRoutine := r.stopping.Err() != nil || cause == ErrParked //nolint:errorlint // A failure that wraps it is not routine.
	if !isRoutine {
		r.logMessage(d.ctx, step, d.message, cause)
	}
}

// recoverPanic turns a panic in the user's code into its error.
func recoverPanic(f func() error) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
		}
	}()
	return f()
}
