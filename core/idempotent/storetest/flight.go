package storetest

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/stall"
)

const (
	// shortLease is for rules that hold whether or not it runs out.
	shortLease = 90 * time.Millisecond
	// renewedLease has to outlast the pauses of a busy machine.
	renewedLease = 2 * time.Second
)

// soon waits for c, but not for long: a store may make it wait for the key's holder.
func (c *call) soon() {
	select {
	case <-c.done:
	case <-time.After(100 * time.Millisecond):
	}
}

func inFlight(t *trial) {
	t.runs(t.a, t.sub("done"), 1, "done")
	t.op.TTL = time.Hour
	first, finish := t.hold(t.ctx, t.op, returning("value"))
	duplicates := []*call{t.start(t.ctx, t.a, t.op, t.forbidden), t.start(t.ctx, t.b, t.op, t.forbidden)}
	misuse := t.start(t.ctx, t.b, other(t.op), t.forbidden)
	misuse.soon()
	t.replays(t.sub("done"), "done")
	finish()

	if first.err != nil || first.res.Replayed {
		t.Errorf("the first call: replayed %t, error %v", first.res.Replayed, first.err)
	}
	for _, c := range duplicates {
		t.settled(c, "value")
	}
	misuse.wait()
	if !errors.Is(misuse.err, idempotent.ErrMismatch) {
		t.Errorf("another fingerprint got %q and error %v, want ErrMismatch", misuse.res.Value, misuse.err)
	}
}

func race(t *trial) {
	const keys, callers = 12, 6
	for k := range keys {
		op, failures := t.sub(strconv.Itoa(k)), k%3 // Racing for a freed key is another path.
		var tries, running, fresh atomic.Int32
		var wg sync.WaitGroup
		for c := range callers {
			wg.Go(func() {
				res, err := t.persist([]idempotent.Store{t.a, t.b}[c%2], op, func(context.Context) ([]byte, error) {
					if running.Add(1) > 1 {
						t.Errorf("key %d: two effects at once", k)
					}
					defer running.Add(-1)
					time.Sleep(time.Millisecond)
					if n := int(tries.Add(1)); n > failures {
						return fmt.Append(nil, n), nil
					}
					return nil, errEffect
				})
				if err != nil || string(res.Value) != strconv.Itoa(failures+1) {
					t.Errorf("key %d: got %q and error %v, want the value of try %d", k, res.Value, err, failures+1)
				}
				if !res.Replayed {
					fresh.Add(1)
				}
			})
		}
		wg.Wait()
		if fresh.Load() != 1 {
			t.Errorf("key %d: %d callers were told that they ran the effect", k, fresh.Load())
		}
	}
}

// persist calls Do as a client would, until it has a final answer.
func (t *trial) persist(s idempotent.Store, op idempotent.Op, e effect) (idempotent.Result, error) {
	for ; ; time.Sleep(2 * time.Millisecond) {
		res, err := s.Do(t.ctx, op, e)
		if !errors.Is(err, idempotent.ErrInFlight) && !errors.Is(err, errEffect) {
			return res, err
		}
	}
}

func unknown(t *trial) {
	timedOut := fmt.Errorf("the processor timed out: %w", idempotent.ErrOutcomeUnknown)
	if _, err := t.a.Do(t.ctx, t.op, failing(timedOut)); err != timedOut { //nolint:errorlint // As it is.
		t.Errorf("got error %v, want the effect's own", err)
	}
	t.refuses(t.op, idempotent.ErrOutcomeUnknown)
	time.Sleep(2 * t.lease)
	t.refuses(t.op, idempotent.ErrOutcomeUnknown)
	t.refuses(other(t.op), idempotent.ErrMismatch)
}

func unknownWhileWaiting(t *trial) {
	_, finish := t.hold(t.ctx, t.op, failing(idempotent.ErrOutcomeUnknown))
	waiting := t.start(t.ctx, t.b, t.op, t.forbidden)
	waiting.soon()
	finish()
	waiting.wait()
	if !errors.Is(waiting.err, idempotent.ErrInFlight) && !errors.Is(waiting.err, idempotent.ErrOutcomeUnknown) {
		t.Errorf("a duplicate got error %v, want ErrInFlight or ErrOutcomeUnknown", waiting.err)
	}
}

func renewal(t *trial) {
	gone, leave := context.WithCancel(t.ctx)
	defer leave()
	t.op.TTL = t.lease // A key in flight does not expire.
	first, finish := t.hold(gone, t.op, returning("value"))
	leave()
	time.Sleep(t.lease + t.lease/10)
	duplicate := t.start(t.ctx, t.b, t.op, t.forbidden)
	duplicate.soon()
	finish()
	if first.err != nil {
		t.Errorf("an effect that outlasted its first lease: %v", first.err)
	}
	t.settled(duplicate, "value")
}

func fencing(t *trial) {
	for name, outcome := range map[string]error{"complete": nil, "free": errEffect, "hold": idempotent.ErrOutcomeUnknown} {
		op, wake, leased := t.sub(name), make(chan struct{}), false
		running := make(chan struct{})
		old := t.start(stall.Until(t.ctx, wake), t.a, op, func(ctx context.Context) ([]byte, error) {
			leased = stall.Stalled(ctx)
			close(running)
			if leased {
				<-ctx.Done()
				if cause := context.Cause(ctx); !errors.Is(cause, idempotent.ErrLeaseLost) {
					t.Errorf("%s: the old holder's context ended with %v", name, cause)
				}
			}
			return []byte("old"), outcome
		})
		t.await(old, running)
		if !leased {
			close(wake)
			return // The store's claims end only with their holders: there is nobody to fence off.
		}

		// The new holder is still at work when the old one wakes.
		res, err := t.persist(t.b, op, func(ctx context.Context) ([]byte, error) {
			close(wake)
			old.wait()
			return fmt.Append(nil, "attempt ", idempotent.Attempt(ctx)), nil
		})
		if err != nil || string(res.Value) != "attempt 2" {
			t.Fatalf("%s: the new holder got %q and error %v, want attempt 2", name, res.Value, err)
		}
		if !errors.Is(old.err, idempotent.ErrLeaseLost) || outcome != nil && !errors.Is(old.err, outcome) {
			t.Errorf("%s: the old holder got error %v, want ErrLeaseLost and its own", name, old.err)
		}
		t.replays(op, "attempt 2")
	}
}
