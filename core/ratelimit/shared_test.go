package ratelimit

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// slowStore counts in a limiter's memory after a delay, and ignores its context.
type slowStore struct {
	inner    *Limiter
	delay    time.Duration
	takes    atomic.Int64
	receipts sync.Map // of localReceipt, by counter; only the latest is kept
}

func newSlowStore(t *testing.T, delay time.Duration) *slowStore {
	t.Cleanup(func() { time.Sleep(3 * delay) }) // Let the abandoned calls end.
	return &slowStore{inner: mustNew(t, Window(1, time.Hour)), delay: delay}
}

func (s *slowStore) Take(_ context.Context, counter string, limit Limit, cost int64) (Usage, error) {
	s.takes.Add(1)
	time.Sleep(s.delay)
	usage, receipt := s.inner.memory.take(markID(counter), limit, cost, s.inner.now)
	s.receipts.Store(counter, receipt)
	return usage, nil
}

func (s *slowStore) Settle(_ context.Context, counter string, limit Limit, _ Usage, charged, cost int64) (Usage, error) {
	receipt, _ := s.receipts.Load(counter)
	return s.inner.memory.settle(markID(counter), limit, receipt.(localReceipt), charged, cost, s.inner.now), nil
}

func (s *slowStore) Reset(context.Context, string) error {
	time.Sleep(s.delay)
	return nil
}

var quiet = WithLogger(slog.New(slog.DiscardHandler))

func TestAStoreThatHangsHasFailed(t *testing.T) {
	for _, deadline := range []time.Duration{time.Hour, 2 * time.Second, 120 * time.Millisecond} {
		for choice, want := range map[OnFailure]int{FailClosed: 0, FailOpen: 30, FailLocal: 3} {
			synctest.Test(t, func(t *testing.T) {
				store := newSlowStore(t, time.Minute)
				l := mustNew(t, Window(3, time.Hour), WithStore(store, choice), quiet)
				allowed := 0
				for range 30 {
					ctx, cancel := context.WithTimeout(t.Context(), deadline)
					began := time.Now()
					d := l.Allow(ctx, ann)
					cancel()
					if took := time.Since(began); !d.Degraded || took > min(deadline/2, 500*time.Millisecond) {
						t.Fatalf("choice %d, %v: got %+v after %v", choice, deadline, d, took)
					}
					if d.Allowed {
						allowed++
					}
				}
				if allowed != want || !l.breaker.Open() {
					t.Errorf("choice %d, %v: %d allowed, and the store was asked %d times", choice, deadline, allowed, store.takes.Load())
				}
				if err := l.Reset(t.Context(), ann); !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("Reset gave %v", err)
				}
			})
		}
	}
}

func TestAShortDeadlineNeitherPassesNorOpensTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := mustNew(t, Window(3, time.Hour), WithStore(newSlowStore(t, 5*time.Millisecond), FailOpen), quiet)
		for range 4 * failuresToTrip {
			ctx, cancel := context.WithTimeout(t.Context(), 4*time.Millisecond)
			if d := l.Allow(ctx, ann); d.Allowed || d.Degraded {
				t.Fatalf("got %+v", d)
			}
			cancel()
			time.Sleep(2 * time.Millisecond)
		}
		wantRemaining(t, l, 3, "the requests were refused")
	})
}

func TestALateAnswerSpendsOnlyIfTheRequestWasAllowed(t *testing.T) {
	for choice, want := range map[OnFailure]int64{FailClosed: 3, FailOpen: 2} {
		synctest.Test(t, func(t *testing.T) {
			store := newSlowStore(t, time.Second)
			mustNew(t, Window(3, time.Hour), WithStore(store, choice), quiet).Allow(t.Context(), ann)
			time.Sleep(time.Second)
			patient := mustNew(t, Window(3, time.Hour), WithStore(store, choice), WithTimeout(time.Minute))
			wantRemaining(t, patient, want, "the store answered late")
		})
	}
}

type panickingStore struct{ Store }

func TestAStoreThatPanicsHasFailed(t *testing.T) {
	l := mustNew(t, Window(3, time.Hour), WithStore(panickingStore{}, FailClosed), quiet)
	if d := l.Allow(t.Context(), ann); d.Allowed || !d.Degraded {
		t.Errorf("got %+v", d)
	}
}
