package idempotent_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
)

func TestProcessReturnsTheOutcome(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		twice := idempotent.WithRetry(2, idempotent.Backoff{Base: time.Second})
		withLetters := r.consumer(declineOnly("bad"), twice, idempotent.WithDeadLetter(r.Add))
		for _, m := range keyed("k/1", "k/1", "bad") {
			r.ack(m, withLetters.Process(t.Context(), m))
		}
		r.want("k/1", "applied duplicate")
		r.want("bad", "retried dead_lettered")

		without := r.consumer(declineOnly("k/2"), twice)
		for _, m := range keyed("k/2", "k/3") {
			r.ack(m, without.Process(t.Context(), m))
		}
		r.want("k/2", "retried returned")
		r.want("k/3", "applied")
		if err := r.acks["k/2"][0]; !errors.Is(err, errDeclined) {
			t.Errorf("Process gave %v", err)
		}
	})
}

func TestProcessWaitsOutOnlyAShortOutage(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		c, m := r.consumer(alwaysSucceed, oneAttempt, idempotent.WithDeadLetter(r.Add)), keyed("k/1")[0]
		r.down.Store(true)
		start := time.Now()
		if err := c.Process(t.Context(), m); !errors.Is(err, idempotent.ErrUnavailable) || time.Since(start) > 6*time.Second {
			t.Errorf("Process gave %v after %v", err, time.Since(start))
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := c.Process(ctx, m); !errors.Is(err, idempotent.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with a deadline, Process gave %v", err)
		}

		time.AfterFunc(2*time.Second, func() { r.down.Store(false) })
		if err := c.Process(t.Context(), m); err != nil || r.applied() != 1 {
			t.Errorf("Process gave %v, with %d effects", err, r.applied())
		}
	})
}

func TestProcessDoesNotDeadLetterWhenItsCallerGivesUp(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		start := time.Now()
		err := r.consumer(onBadKeys(waitForContext), oneAttempt, idempotent.WithDeadLetter(r.Add)).Process(ctx, keyed("bad/1")[0])
		if !errors.Is(err, context.DeadlineExceeded) || len(r.letters) > 0 || time.Since(start) != time.Second {
			t.Errorf("Process gave %v after %v, and %d dead letters", err, time.Since(start), len(r.letters))
		}
	})
}

func TestProcessSharesLanesAndTakesTurnsByKey(t *testing.T) {
	for name, test := range map[string]struct {
		messages []idempotent.Message
		took     time.Duration
		effects  int
	}{
		"one key":     {numbered(8, 1), 8 * time.Second, 8},
		"no keys":     {numbered(8, 0), 2 * time.Second, 8},
		"one message": {keyed("a", "a", "a", "a"), time.Second, 1},
	} {
		withRig(t, func(t *testing.T, r *rig) {
			c, start := r.consumer(takeASecond, idempotent.WithLanes(4)), time.Now()
			var calls sync.WaitGroup
			var failures atomic.Int64
			for _, m := range test.messages {
				calls.Go(func() {
					if c.Process(t.Context(), m) != nil {
						failures.Add(1)
					}
				})
			}
			calls.Wait()
			if took := time.Since(start).Truncate(time.Second); took != test.took || r.applied() != test.effects || failures.Load() > 0 {
				t.Errorf("%s: %d effects and %d failures in %v", name, r.applied(), failures.Load(), took)
			}
		})
	}
}
