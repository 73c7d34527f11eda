package idempotent

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/belay/belay/core/internal/steps"
)

// ErrNoSteps means that a step cannot run where it was called: outside an effect, inside
// another step, in a batch of messages, or on a store that does not keep steps. The step
// did not run.
var ErrNoSteps = errors.New("idempotent: steps cannot run here")

// Step runs a part of an effect that acts on another system, such as a call to a payment
// processor, and stores its result at once. When the effect is tried again, a step that
// has finished returns the stored result, and do is not called.
//
// The name identifies the step within its effect. It has 1 to 128 bytes, and an attempt can
// use it for one result only: in a loop, add the item's ID to it. The result is stored as
// JSON, and comes back through JSON on the first run too. A type that JSON would lose a
// field of is refused before do runs.
//
// Inside do, [ScopedKey] is the step's own key to pass on to the other system, and [Attempt]
// counts the step's runs. On a SQL store, what do writes through its context commits together
// with the result, in a transaction of the step's own.
//
// An error from do means that the step did not act, and the next attempt runs it again. But
// its outcome is unknown if the error is [ErrOutcomeUnknown], a time-out or a cancellation,
// if do panics, or if the process dies while do runs. Such a step is not run again: Step
// returns [ErrOutcomeUnknown], and the effect's key is held, until [RecoverStep] or a reconciler
// has found out what happened.
//
// Once a step has finished, the key belongs to this operation even if the effect fails. An
// operation with another fingerprint gets [ErrMismatch], until the steps have been undone.
func Step[T any](ctx context.Context, name string, do func(context.Context) (T, error)) (T, error) {
	var result T
	call, err := openStep[T](ctx, name)
	if err != nil {
		return result, err
	}
	defer call.close()

	switch {
	case call.answered:
		return result, fmt.Errorf("idempotent: the step %q has already run in this attempt; give each step a name of its own", name)
	case call.entry.InDoubt():
		return result, call.unknown(errors.New("an earlier run may have acted"))
	case call.entry.State == steps.Done:
		result, err = decodeResult[T](ctx, call.entry)
	default:
		result, err = runStep(ctx, call, do)
	}
	call.answered = err == nil
	return result, err
}

func runStep[T any](ctx context.Context, call *stepCall, do func(context.Context) (T, error)) (T, error) {
	started := call.entry
	key := call.log.keyOf(started)
	if started.Key != key {
		started.Key, started.Attempts = key, 0
	}
	started.State = steps.Started
	started.Attempts++
	failed := started
	failed.State = steps.Failed

	var result T
	err := call.run(ctx, stepRun{
		before: started, ifFailed: failed, key: key, attempt: started.Attempts,
		work: func(ctx context.Context) (done steps.Entry, err error) {
			value, err := do(ctx)
			if err != nil {
				return done, err
			}
			done, result, err = encodeResult(ctx, started, value)
			return done, err
		},
	})
	if err != nil {
		return *new(T), err
	}
	return result, nil
}

// RecoverStep settles a step whose outcome is unknown, and does nothing for any other. Call
// it just before [Step], so that a retry gets past a step in which the process died, or call
// it in a reconciler.
//
// find asks the other system about the step, whose key is [ScopedKey]. If find reports that
// the step acted, its result becomes the step's. Otherwise Step runs it again, with the same
// key. If the other system ignores a repeated key, find can simply report false. If find fails,
// the step stays as it was, and the next attempt can ask again.
//
// What the step wrote to a SQL store was rolled back. If the step acted, find must write that
// again, and it commits together with the result.
func RecoverStep[T any](ctx context.Context, name string, find func(context.Context) (result T, acted bool, err error)) error {
	call, err := openStep[T](ctx, name)
	if err != nil {
		return err
	}
	defer call.close()

	started := call.entry
	if started.State != steps.Started {
		return nil
	}
	return call.run(ctx, stepRun{
		before: started, onlyAsks: true, key: started.Key, attempt: started.Attempts,
		work: func(ctx context.Context) (steps.Entry, error) {
			value, acted, err := find(ctx)
			if err != nil || !acted {
				failed := started
				failed.State = steps.Failed
				return failed, err
			}
			done, _, err := encodeResult(ctx, started, value)
			return done, err
		},
	})
}

// UndoStep compensates for a step that has finished, and does nothing if it has not. It calls
// undo with the step's result, and then records the step as undone, so that a later attempt
// runs it again under a new key. Undo steps in the reverse of their order.
//
// Inside undo, [ScopedKey] is a key of the undo's own. On a SQL store, what undo writes commits
// together with the record. If the process dies in between, the next UndoStep calls undo again,
// with the same key and a higher [Attempt].
//
// While the outcome of any step is unknown, UndoStep undoes nothing and returns
// [ErrOutcomeUnknown], because that step may depend on this one.
func UndoStep[T any](ctx context.Context, name string, undo func(context.Context, T) error) error {
	call, err := openStep[T](ctx, name)
	if err != nil {
		return err
	}
	defer call.close()

	if !call.entry.Stands() {
		return nil
	}
	if other, found := call.log.firstUnknown(); found {
		return call.unknown(fmt.Errorf("it cannot be undone before the step %q is settled", other))
	}
	result, err := decodeResult[T](ctx, call.entry)
	if err != nil {
		return err
	}
	undoing := call.entry
	undoing.State = steps.Undoing
	undoing.UndoAttempts++
	ifFailed := undoing
	ifFailed.State = call.entry.State

	err = call.run(ctx, stepRun{
		before: undoing, ifFailed: ifFailed, key: Key("undo", undoing.Key), attempt: undoing.UndoAttempts,
		work: func(ctx context.Context) (steps.Entry, error) { return undoing.Reversed(), undo(ctx, result) },
	})
	if err == nil {
		call.answered = false
	}
	return err
}

// StepResult returns the stored result of a step, and whether the step has finished. It runs
// nothing. A reconciler uses it to learn what an abandoned effect was doing.
func StepResult[T any](ctx context.Context, name string) (result T, finished bool, err error) {
	journal, err := journalOf(ctx)
	if err != nil {
		return result, false, err
	}
	entry, _ := journal.Find(name)
	if entry.State != steps.Done {
		return result, false, nil
	}
	result, err = decodeResult[T](ctx, entry)
	return result, err == nil, err
}

// StepInfo describes a step that has acted on another system, or may have.
type StepInfo struct {
	Name string
	// Key is what [ScopedKey] returned inside the step.
	Key string
	// Finished is true if the step has a result. Otherwise it is running, its outcome is
	// unknown, or an attempt to undo it was interrupted.
	Finished bool
}

// Steps lists the steps of the effect that ctx belongs to, from all of its attempts, in the
// order in which they began. It leaves out those that failed or were undone.
func Steps(ctx context.Context) ([]StepInfo, error) {
	journal, err := journalOf(ctx)
	if err != nil {
		return nil, err
	}
	var list []StepInfo
	for _, e := range journal.Entries {
		if e.Stands() {
			list = append(list, StepInfo{Name: e.Name, Key: e.Key, Finished: e.State == steps.Done})
		}
	}
	return list, nil
}

// StepHolder is a [Holder] that can keep the steps of its key. It is only for the authors of a
// [Store], whose effects cannot call [Step] without it.
//
// The steps are a journal of up to 2 MiB, which means nothing to the store. It stays with the
// record through Release, Hold and later claims, until the record is completed or expires.
type StepHolder interface {
	Holder
	// LoadSteps returns the journal that any attempt saved last, or nil.
	LoadSteps(ctx context.Context) ([]byte, error)
	// SaveSteps replaces the journal, durably and at once. While binding is true, the record
	// is not dropped early, and a claim with another fingerprint gives [ErrMismatch] even
	// after Release.
	SaveSteps(ctx context.Context, journal []byte, binding bool) error
}

// keyOf returns the key that a step passes on. It changes when the step has been undone, since
// the other system would otherwise answer with what was undone.
func (l *stepLog) keyOf(e steps.Entry) string {
	return Key("step", l.claim.Op.Key, string(l.claim.Op.Fingerprint), e.Name, strconv.Itoa(e.Generation))
}
