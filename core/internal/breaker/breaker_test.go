package breaker

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// allowed returns how many of twenty callers at once the breaker allows.
func allowed(b *Breaker) int64 {
	var count atomic.Int64
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			if b.Allow() {
				count.Add(1)
			}
		})
	}
	callers.Wait()
	return count.Load()
}

func TestOnlyFailuresInARowOpenIt(t *testing.T) {
	b := New(2, time.Hour)
	b.Failed()
	b.Succeeded()
	b.Failed()
	if b.Open() || allowed(b) != 20 {
		t.Error("two failures with a success between them opened it")
	}
	b.Failed()
	if !b.Open() || allowed(b) != 0 {
		t.Error("two failures in a row did not open it")
	}
}

func TestItAllowsOneProbeInEachPauseUntilOneSucceeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := New(1, time.Second)
		b.Failed()
		for range 3 {
			time.Sleep(time.Second)
			if probes := allowed(b); probes != 1 {
				t.Fatalf("a pause had %d probes", probes)
			}
		}
		b.Succeeded()
		if b.Open() || allowed(b) != 20 {
			t.Error("a success did not close it")
		}
	})
}
