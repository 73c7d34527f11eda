package idempotent

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/steps"
)

// stepCall is a call of Step, RecoverStep or UndoStep. It has the sole use of its step's name.
type stepCall struct {
	log *stepLog
	// entry is what the journal had as the call began. A new step's has no State.
	entry    steps.Entry
	answered bool
}

func openStep[T any](ctx context.Context, name string) (*stepCall, error) {
	if name == "" || len(name) > maxStepName || !utf8.ValidString(name) {
		return nil, fmt.Errorf("idempotent: the step's name %.64q is not 1 to %d bytes of UTF-8", name, maxStepName)
	}
	if err := checkStorable(reflect.TypeFor[T](), map[reflect.Type]bool{}); err != nil {
		return nil, fmt.Errorf("idempotent: the result of the step %q cannot be stored as JSON: %w", name, err)
	}
	l, err := logOf(ctx)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken != nil {
		return nil, l.broken
	}
	if l.open[name] {
		return nil, fmt.Errorf("idempotent: the step %q is already running; give each step a name of its own", name)
	}
	l.open[name] = true
	entry, _ := l.journal.Find(name)
	entry.Name = name
	return &stepCall{log: l, entry: entry, answered: l.answered[name]}, nil
}

func (c *stepCall) close() {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	delete(c.log.open, c.entry.Name)
	c.log.answered[c.entry.Name] = c.answered
}

// unknown returns the error of a step whose outcome is unknown, and has the effect's key held
// if the effect fails before the step is settled.
func (c *stepCall) unknown(cause error) error {
	c.log.mu.Lock()
	defer c.log.mu.Unlock()
	if !slices.Contains(c.log.reportedUnknown, c.entry.Name) {
		c.log.reportedUnknown = append(c.log.reportedUnknown, c.entry.Name)
	}
	if errors.Is(cause, ErrOutcomeUnknown) {
		return fmt.Errorf("the step %q: %w", c.entry.Name, cause)
	}
	return fmt.Errorf("%w: the step %q: %w", ErrOutcomeUnknown, c.entry.Name, cause)
}

// stepRun is a change of one entry, which work brings about.
type stepRun struct {
	// before is stored before work is called, and stays if work panics or the process dies.
	before steps.Entry
	// ifFailed is stored if work fails without having acted.
	ifFailed steps.Entry
	// onlyAsks is true if work cannot act, so that its failure leaves nothing more in doubt.
	onlyAsks bool
	// key and attempt are for work's context.
	key     string
	attempt int
	// work returns the entry to store if it succeeds.
	work func(context.Context) (steps.Entry, error)
}

var errTwoTransactions = errors.New("the effect's transaction was written to while the step ran in its own; use only the step's context inside it")

// run stores r.before, calls r.work, and stores the outcome.
func (c *stepCall) run(ctx context.Context, r stepRun) error {
	l := c.log
	ctx = ctxval.Request(ctx)
	transactor, ok := l.claim.Holder.(steps.Transactor)
	if !ok {
		transactor = noTransactions{l}
	}
	if transactor.OneStepAtATime() {
		l.turn.Lock()
		defer l.turn.Unlock()
	}
	outerWritten, err := c.begin(ctx, transactor, r.before)
	if err != nil {
		return fmt.Errorf("the step %q did not start: %w", c.entry.Name, err)
	}

	var (
		after        steps.Entry
		journal      steps.Journal
		worked       bool // work returned nil
		outerChanged bool // An outer transaction was written to while work ran.
		saving       bool // l.saving is held.
		sent         bool // journal was given to the store.
	)
	defer func() {
		if saving {
			l.saving.Unlock()
		}
	}()
	work := func(inner context.Context) (err error) {
		claim := Claim{Op: Op{Key: r.key, TraceID: l.claim.Op.TraceID}, Attempt: r.attempt}
		after, err = r.work(&effectContext{Context: inner, claim: claim, inStep: true})
		worked = err == nil
		outerChanged = worked && outerWritten(context.WithoutCancel(ctx))
		return err
	}
	finish := func(begun bool) (_ steps.Journal, err error) {
		if outerChanged && begun {
			return journal, errTwoTransactions
		}
		if outerChanged {
			// The step may have written to a transaction that can still be rolled back. If the
			// effect succeeds, all is well. If not, the step must be neither skipped nor repeated.
			after = r.before
		}
		l.saving.Lock()
		saving = true
		journal, err = l.next(ctx, after)
		sent = err == nil
		return journal, err
	}
	err = transactor.RunStep(ctx, work, finish)

	switch {
	case sent:
		l.saved(journal, err)
		if err != nil {
			return fmt.Errorf("the step %q ran, but storing its outcome failed: %w", c.entry.Name, err)
		}
		return nil
	case r.onlyAsks:
		return fmt.Errorf("recovering the step %q: %w", c.entry.Name, err)
	case worked, mayHaveActed(err), r.ifFailed.InDoubt():
		return c.unknown(err)
	}
	if saveErr := l.save(ctx, r.ifFailed); saveErr != nil {
		return errors.Join(err, saveErr)
	}
	return err
}

// begin does all that comes before a step's work.
func (c *stepCall) begin(ctx context.Context, transactor steps.Transactor, before steps.Entry) (outerWritten func(context.Context) bool, err error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	asked := time.Now()
	lease, err := transactor.PrepareStep(ctx)
	if err != nil {
		return nil, err
	}
	if lease > 0 {
		c.log.renew(ctx, lease, asked)
	}
	outerWritten, err = steps.Watch(ctx)
	if err != nil {
		return nil, err
	}
	return outerWritten, c.log.save(ctx, before)
}

// mayHaveActed reports whether err leaves open whether a call to another system got through.
// A store that is unavailable is not that other system.
func mayHaveActed(err error) bool {
	if errors.Is(err, ErrOutcomeUnknown) {
		return true
	}
	if errors.Is(err, ErrUnavailable) {
		return false
	}
	var timeout interface{ Timeout() bool }
	timedOut := errors.As(err, &timeout) && timeout.Timeout()
	interrupted := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, ErrLeaseLost)
	return timedOut || interrupted
}

// noTransactions is the [steps.Transactor] of a store that is not SQL.
type noTransactions struct{ log *stepLog }

func (noTransactions) OneStepAtATime() bool { return false }

func (noTransactions) PrepareStep(context.Context) (time.Duration, error) { return 0, nil }

func (n noTransactions) RunStep(ctx context.Context, work func(context.Context) error, finish func(bool) (steps.Journal, error)) error {
	if err := work(ctx); err != nil {
		return err
	}
	journal, err := finish(false)
	if err != nil {
		return err
	}
	return n.log.store(ctx, journal)
}
