package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Resolution is what is to become of a stuck record. The zero value leaves it as it is.
type Resolution struct {
	state State
	value []byte
	// undone means that the record's steps are to be forgotten.
	undone bool
}

// Complete resolves a record as done: later callers replay value, and a consumer skips
// the message. For a key of the Idempotent middleware, web.StoredResponse makes the value.
func Complete(value []byte) Resolution { return Resolution{state: Success, value: value} }

// Free resolves a record whose effect did not take place, or has been undone: the next
// caller runs it.
//
// That caller skips the steps that finished, unless [idempotent.UndoStep] has undone them. It runs
// those whose outcome was unknown.
func Free() Resolution { return Resolution{state: Failed} }

// Undone is [Free] for a record whose steps have all been undone by other means than
// [idempotent.UndoStep]. The next caller runs every one of them, under a new key.
func Undone() Resolution { return Resolution{state: Failed, undone: true} }

// Reconciled counts what a call of [Store.Reconcile] did with the records it was given.
type Reconciled struct{ Completed, Freed, Left, Failed int }

// ReconcileOption configures [Store.Reconcile], which panics on a bad one.
type ReconcileOption func(*reconciler)

// WithWorkers sets how many records are resolved at once: 1 to 256, and 4 by default.
func WithWorkers(n int) ReconcileOption {
	return func(r *reconciler) { r.workers = mustBeWithin("WithWorkers", n, 1, 256) }
}

// WithKeyPrefix keeps to the records whose keys start with prefix. A consumer's keys
// start with "msg.", its name and a colon.
func WithKeyPrefix(prefix string) ReconcileOption {
	return func(r *reconciler) { r.prefix = prefix }
}

// Reconcile hands resolve each pending record whose lease has run out: its holder died,
// or reported [idempotent.ErrOutcomeUnknown]. resolve finds out what happened, usually by
// asking another system about the record's Key, and returns [Complete] or [Free]. The
// wait for the lease gives a call that timed out a while to land before it is asked about.
//
// A record whose effect failed after some of its steps had finished is handed over too. resolve finds
// them in the record's Steps, and can complete or undo them, as [idempotent.Step] and the calls that go
// with it work in its context.
//
// To compensate, resolve undoes the effect before it returns either. What it writes
// through [Tx], or enqueues in an [Outbox], commits with the resolution. If it fails,
// panics or returns the zero Resolution, that is rolled back and the record stays.
//
// The record is leased while resolve runs, so no retry or other instance acts on it. A
// resolved record keeps its expiry, or lasts an hour if that is longer.
//
// Reconcile reads only the pending records. Call it from time to time, and before
// [Store.Purge]. It goes on after a record fails, and returns the first error.
func (s *Store) Reconcile(ctx context.Context, resolve func(context.Context, Record) (Resolution, error), opts ...ReconcileOption) (Reconciled, error) {
	if resolve == nil {
		return Reconciled{}, errors.New("sqlstore: Reconcile: the resolve function is nil")
	}
	r := &reconciler{store: s, resolve: resolve, workers: 4}
	for _, opt := range opts {
		opt(r)
	}
	keys := make(chan string)
	var workers sync.WaitGroup
	for range r.workers {
		workers.Go(func() {
			for key := range keys {
				r.reconcile(ctx, key)
			}
		})
	}
	err := r.find(ctx, keys)
	close(keys)
	workers.Wait()
	return r.counts, errors.Join(s.db.Diagnose(ctx, err), r.firstErr)
}

type reconciler struct {
	store   *Store
	resolve func(context.Context, Record) (Resolution, error)
	workers int
	prefix  string

	mu       sync.Mutex
	counts   Reconciled
	firstErr error
}

// find sends the keys that may be stuck.
func (r *reconciler) find(ctx context.Context, keys chan<- string) error {
	for key, err := range r.store.keysWhere(ctx, r.prefix, isPending+" AND lease_until < {now}") {
		if err != nil {
			return err
		}
		select {
		case keys <- key:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

var errLeftAlone = errors.New("left as it is")

func (r *reconciler) reconcile(ctx context.Context, key string) {
	h, _, err := r.store.claimStuck(ctx, key, false)
	if h != nil {
		err = h.run(ctx, r.resolve)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case errors.Is(err, errLeftAlone):
		r.counts.Left++
	case err != nil:
		r.counts.Failed++
		if r.firstErr == nil {
			r.firstErr = fmt.Errorf("sqlstore: reconciling %q: %w", key, err)
		}
	case h == nil:
	case h.resolution.state == Success:
		r.counts.Completed++
	default:
		r.counts.Freed++
	}
}
