package sqldb

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// load is what became of the callers of [offer].
type load struct{ completed, refusedAtOnce, refusedLate, timedOut atomic.Int64 }

// offer starts a caller at each interval. It has three seconds to get one of four turns and work.
func offer(callers int, interval time.Duration, work func() time.Duration) *load {
	const limit, timeLimit = 4, 3 * time.Second
	var queue turns
	var wg sync.WaitGroup
	l := new(load)
	for range callers {
		took := work()
		wg.Go(func() {
			arrived := time.Now()
			if queue.forTransaction(context.Background(), limit, arrived.Add(timeLimit), 10*time.Second) != nil {
				if time.Since(arrived) == 0 {
					l.refusedAtOnce.Add(1)
				} else {
					l.refusedLate.Add(1)
				}
				return
			}
			left := timeLimit - time.Since(arrived)
			time.Sleep(min(took, left))
			queue.give(limit, min(took, left))
			if took > left {
				l.timedOut.Add(1)
			} else {
				l.completed.Add(1)
			}
		})
		time.Sleep(interval)
	}
	wg.Wait()
	return l
}

func TestOverloadCompletesNearlyAllThatCapacityAllows(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // It is seeded.
	for name, work := range map[string]func() time.Duration{
		"steady":      func() time.Duration { return 500 * time.Millisecond },
		"exponential": func() time.Duration { return time.Duration(random.ExpFloat64() * float64(500*time.Millisecond)) },
	} {
		for _, factor := range []int{2, 10} {
			synctest.Test(t, func(t *testing.T) {
				const capacity = 8 * 120 // in two minutes
				l := offer(capacity*factor, time.Second/time.Duration(8*factor), work)
				if l.completed.Load() < capacity*9/10 || l.refusedLate.Load() > l.refusedAtOnce.Load()/2 {
					t.Errorf("%s work at %d times capacity: %d of %d completed, %d timed out, %d were refused at once and %d late",
						name, factor, l.completed.Load(), capacity, l.timedOut.Load(), l.refusedAtOnce.Load(), l.refusedLate.Load())
				}
			})
		}
	}
}

func TestBurstThatFitsIsNotRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if l := offer(16, 0, func() time.Duration { return 500 * time.Millisecond }); l.completed.Load() != 16 {
			t.Errorf("%d of 16 completed", l.completed.Load())
		}
	})
}

func TestWaitIsBoundedWithoutADeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue turns
		take := func(ctx context.Context) error { return queue.forTransaction(ctx, 1, time.Time{}, time.Second) }
		if err := take(t.Context()); err != nil {
			t.Fatal(err)
		}
		began := time.Now()
		overload, ok := errors.AsType[*OverloadError](take(t.Context()))
		if !ok || overload.RetryAfter() != time.Second || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", overload, time.Since(began))
		}
		gone, leave := context.WithCancel(t.Context())
		leave()
		if err := take(gone); !errors.Is(err, context.Canceled) {
			t.Errorf("a caller that has left got %v", err)
		}
		queue.give(1, time.Millisecond)
		if !queue.tryForStatement() {
			t.Error("the turn went to a caller that had left")
		}
	})
}

func TestStatementsAndTransactionsAlternate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue turns
		queue.tryForStatement()
		var order []rune
		for _, kind := range "TTss" {
			go func() {
				held := time.Duration(0)
				if kind == 'T' {
					held = time.Millisecond
					_ = queue.forTransaction(t.Context(), 1, time.Time{}, time.Hour)
				} else {
					_ = queue.forStatement(t.Context())
				}
				order = append(order, kind)
				queue.give(1, held)
			}()
			synctest.Wait()
		}
		queue.give(1, 0)
		synctest.Wait()
		if string(order) != "TssT" {
			t.Errorf("the order is %s", string(order))
		}
	})
}
