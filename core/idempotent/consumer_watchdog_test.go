package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
)

func TestAHandlerWithNoTimeLimitIsReported(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.run(r.consumer(func(context.Context, idempotent.Message) error {
			time.Sleep(150 * time.Second)
			return nil
		}), keyed("k/1"))
		r.want("k/1", "slow slow applied")
		if records := r.records("taking long"); len(records) != 2 || !strings.Contains(records[1], "2m0s") {
			t.Errorf("the records are %q", records)
		}
	})
}

func TestATimeLimitMakesAFailure(t *testing.T) {
	for name, wrap := range map[string]func(error) error{
		"the context's error":    func(err error) error { return err },
		"an error of its own":    func(error) error { return errDeclined },
		"one that would be kept": func(err error) error { return fmt.Errorf("%w: %w", idempotent.ErrUnavailable, err) },
	} {
		withRig(t, func(t *testing.T, r *rig) {
			start := time.Now()
			r.run(r.consumer(func(ctx context.Context, m idempotent.Message) error {
				if m.ID == "k/2" {
					return nil
				}
				return wrap(waitForContext(ctx))
			}, idempotent.WithHandlerTimeout(time.Hour), idempotent.WithRetry(2, idempotent.Backoff{}), idempotent.WithDeadLetter(r.Add)), keyed("k/1", "k/2"))
			r.want("k/1", "retried dead_lettered")
			r.want("k/2", "applied")
			cause := r.letters[0].cause
			if time.Since(start) != 2*time.Hour || !errors.Is(cause, context.DeadlineExceeded) || !strings.Contains(cause.Error(), "time limit") {
				t.Errorf("%s: after %v, the cause is %q", name, time.Since(start), cause)
			}
		})
	}
}

func TestAHandlerThatIgnoresItsTimeLimitKeepsItsKeyButNotItsLane(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var running, calls atomic.Int64
		defer r.start(r.consumer(onBadKeys(func(context.Context) error {
			if running.Add(1) > 1 {
				t.Error("a retry ran beside a live attempt")
			}
			defer running.Add(-1)
			if calls.Add(1) > 1 {
				return nil
			}
			time.Sleep(30 * time.Second)
			return errDeclined
		}), idempotent.WithLanes(1), idempotent.WithHandlerTimeout(time.Second)), deliveriesOf(keyed("bad/1", "bad/2", "healthy/1")))()
		time.Sleep(3 * time.Second)
		r.want("healthy/1", "applied")
		r.want("bad/1", "slow")
		time.Sleep(time.Minute)
		r.want("bad/1", "slow retried applied")
		r.want("bad/2", "applied")
	})
}

func TestHandlersThatNeverReturnAreLimited(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		var running atomic.Int64
		release := make(chan struct{})
		defer r.start(r.consumer(func(context.Context, idempotent.Message) error {
			running.Add(1)
			<-release
			return nil
		}, idempotent.WithLanes(2), idempotent.WithQueue(10), idempotent.WithHandlerTimeout(time.Second)), deliveriesOf(numbered(100, 0)))()
		time.Sleep(10 * time.Minute)
		if running.Load() != 12 {
			t.Errorf("%d handlers are running, want the lanes and the queue's size", running.Load())
		}
		close(release)
		time.Sleep(time.Second)
		r.wantOnceInOrder(100)
	})
}

func TestPermanentWinsOverWhatItWraps(t *testing.T) {
	for _, wrapped := range []error{idempotent.ErrInFlight, idempotent.ErrUnavailable, idempotent.ErrLeaseLost, idempotent.ErrOutcomeUnknown, idempotent.ErrNotClaimed} {
		withRig(t, func(t *testing.T, r *rig) {
			var key string
			r.run(r.consumer(func(ctx context.Context, _ idempotent.Message) error {
				key = idempotent.ScopedKey(ctx)
				return fmt.Errorf("locking: %w", idempotent.Permanent(wrapped))
			}, idempotent.WithDeadLetter(r.Add)), keyed("k/1"))
			r.want("k/1", "dead_lettered")
			_, err := r.Do(t.Context(), idempotent.Op{Key: key}, func(context.Context) ([]byte, error) { return nil, nil })
			if held := errors.Is(err, idempotent.ErrOutcomeUnknown); held != errors.Is(wrapped, idempotent.ErrOutcomeUnknown) {
				t.Errorf("after a permanent %q, the key gives %v", wrapped, err)
			}
		})
	}
}

func TestADeadLettersCauseHasEveryAttemptsError(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		long := errors.New("long " + strings.Repeat("x", 10_000))
		failures := []error{errDeclined, long, long, errors.New("the last")}
		left := slices.Clone(failures)
		r.run(r.consumer(func(context.Context, idempotent.Message) error {
			err := left[0]
			left = left[1:]
			return err
		}, idempotent.WithRetry(4, idempotent.Backoff{}), idempotent.WithDeadLetter(r.Add)), keyed("k/1"))

		cause := r.letters[0].cause
		for _, err := range failures {
			if !errors.Is(cause, err) || !strings.Contains(cause.Error(), err.Error()) {
				t.Errorf("the cause lacks %.20q", err)
			}
		}
		summary := cause.Summary(strings.Clone)
		if len(summary) != 4096 || !strings.HasPrefix(summary, "the last | attempt 1: declined | attempts 2 to 3: long xxx") {
			t.Errorf("the summary has %d bytes: %.100q", len(summary), summary)
		}
	})
}
