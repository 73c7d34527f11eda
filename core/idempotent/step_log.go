package idempotent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/steps"
)

// The limits on an effect's steps. The whole journal is written for each change.
const (
	maxStepName    = 128
	maxSteps       = 500
	maxJournalSize = 2 << 20
)

// stepLog is one attempt's view of its key's journal.
type stepLog struct {
	claim Claim
	// turn is held through each step, if the store cannot run two at once.
	turn sync.Mutex
	// saving is held from when the next journal is worked out until the store has answered,
	// so that steps which end together do not overwrite each other's entries.
	saving sync.Mutex

	mu      sync.Mutex
	loaded  bool
	journal steps.Journal // as the store has it
	// broken is why no more can be saved. After a save has failed, the store may have either
	// journal, and only the next attempt can find out which.
	broken   error
	open     map[string]bool // the names that a call is using
	answered map[string]bool // the names for which Step has returned a result
	// reportedUnknown is the names of steps for which a call has returned ErrOutcomeUnknown.
	reportedUnknown []string
	stopLease       func() // nil unless the steps have made the store grant a lease
}

// endedLog stands for the log of any effect that has returned without using steps.
var endedLog = new(stepLog)

var errEffectEnded = fmt.Errorf("%w: the effect has ended", ErrNoSteps)

// logOf returns the loaded log of the effect that ctx belongs to.
func logOf(ctx context.Context) (*stepLog, error) {
	e := effectOf(ctx)
	switch {
	case e == nil:
		return nil, fmt.Errorf("%w: the context belongs to no effect, as in a request with no idempotency key", ErrNoSteps)
	case e.inStep:
		return nil, fmt.Errorf("%w: one step cannot run inside another", ErrNoSteps)
	}
	holder, ok := e.claim.Holder.(StepHolder)
	if !ok {
		return nil, fmt.Errorf("%w: the store does not keep steps for this effect", ErrNoSteps)
	}
	if e.steps.Load() == nil {
		e.steps.CompareAndSwap(nil, &stepLog{claim: e.claim, open: map[string]bool{}, answered: map[string]bool{}})
	}
	l := e.steps.Load()
	if l == endedLog {
		return nil, errEffectEnded
	}
	return l, l.load(ctx, holder)
}

func journalOf(ctx context.Context) (steps.Journal, error) {
	l, err := logOf(ctx)
	if err != nil {
		return steps.Journal{}, err
	}
	return l.current()
}

func (l *stepLog) load(ctx context.Context, holder StepHolder) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.loaded {
		return nil
	}
	data, err := holder.LoadSteps(ctx)
	if err != nil {
		return err
	}
	journal, err := steps.Decode(data)
	if err != nil {
		return unavailable(err)
	}
	if journal.Binding() && !bytes.Equal(journal.Fingerprint, l.claim.Op.Fingerprint) {
		return ErrMismatch
	}
	journal.Fingerprint = l.claim.Op.Fingerprint
	l.journal, l.loaded = journal, true
	return nil
}

func (l *stepLog) current() (steps.Journal, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.journal, l.broken
}

// firstUnknown returns the name of a step that has started and has no outcome.
func (l *stepLog) firstUnknown() (name string, found bool) {
	journal, _ := l.current()
	for _, e := range journal.Entries {
		if e.State == steps.Started {
			return e.Name, true
		}
	}
	return "", false
}

// next returns the journal as it would be with e. The caller holds l.saving.
func (l *stepLog) next(ctx context.Context, e steps.Entry) (steps.Journal, error) {
	journal, err := l.current()
	if err != nil {
		return journal, err
	}
	sealed := len(steps.RingOf(ctx)) > 0
	if journal.Sealed && journal.Binding() && !sealed {
		return journal, errors.New("idempotent: the key's steps are encrypted, and the context has no encryption keys; see web.StepContext")
	}
	journal = journal.With(e)
	journal.Sealed = sealed
	if len(journal.Entries) > maxSteps {
		return journal, fmt.Errorf("idempotent: the effect has more than %d steps", maxSteps)
	}
	if size := len(journal.Encode()); size > maxJournalSize {
		return journal, fmt.Errorf("idempotent: the effect's steps would take %d bytes, more than %d", size, maxJournalSize)
	}
	return journal, nil
}

// saved notes what became of the attempt to store journal. The caller holds l.saving.
func (l *stepLog) saved(journal steps.Journal, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case err == nil:
		l.journal = journal
	case l.broken == nil:
		l.broken = fmt.Errorf("idempotent: a step could not be stored, so the effect must be tried again: %w", err)
	}
}

// save stores e by itself. It goes on after ctx has ended, since a save that is cut short
// leaves the journal in doubt.
func (l *stepLog) save(ctx context.Context, e steps.Entry) error {
	l.saving.Lock()
	defer l.saving.Unlock()
	journal, err := l.next(ctx, e)
	if err != nil {
		return err
	}
	err = l.store(ctx, journal)
	l.saved(journal, err)
	return err
}

func (l *stepLog) store(ctx context.Context, journal steps.Journal) error {
	return l.claim.Holder.(StepHolder).SaveSteps(context.WithoutCancel(ctx), journal.Encode(), journal.Binding())
}

// renew keeps a lease that the store granted after the effect began. The effect's context
// cannot be told if it is lost, but the store then refuses to save or commit.
func (l *stepLog) renew(ctx context.Context, lease time.Duration, asked time.Time) {
	claim := l.claim
	claim.Lease, claim.Asked = lease, asked
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken == nil {
		_, l.stopLease = keepLease(ctx, claim)
	}
}

// endSteps refuses further steps, once the effect has returned. It returns the name of a step
// that was reported as unknown and still is, or "".
func (e *effectContext) endSteps() (unknown string) {
	if e.steps.CompareAndSwap(nil, endedLog) {
		return ""
	}
	l := e.steps.Load()
	if l == endedLog {
		return ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.broken = errEffectEnded
	if l.stopLease != nil {
		l.stopLease()
	}
	for _, entry := range l.journal.Entries {
		if entry.InDoubt() && slices.Contains(l.reportedUnknown, entry.Name) {
			return entry.Name
		}
	}
	return ""
}
