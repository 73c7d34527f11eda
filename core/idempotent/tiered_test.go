package idempotent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// The two ways for a call to succeed, as wantDo takes them.
var errRan, errReplayed = errors.New("the effect ran"), errors.New("a replay")

// wantDo calls Do with an effect that returns "value", and checks what comes of it.
func wantDo(t *testing.T, s Store, op Op, want error) {
	t.Helper()
	got := errReplayed
	res, err := s.Do(t.Context(), op, func(context.Context) ([]byte, error) {
		got = errRan
		return []byte("value"), nil
	})
	switch {
	case err != nil && errors.Is(got, errReplayed):
		got = err
	case err != nil || string(res.Value) != "value" || res.Replayed != errors.Is(got, errReplayed):
		got = fmt.Errorf("%s, with %+v and %w", got.Error(), res, err)
	}
	if !errors.Is(got, want) {
		t.Errorf("key %q: got %v, want %v", op.Key, got, want)
	}
	clear(res.Value)
}

// remote is a store across a network, which counts its calls and can be slow or down.
type remote struct {
	*MemoryStore
	calls, delay atomic.Int64
	down         atomic.Bool
}

func (r *remote) Do(ctx context.Context, op Op, effect func(context.Context) ([]byte, error)) (Result, error) {
	r.calls.Add(1)
	time.Sleep(time.Duration(r.delay.Load())) // It does not heed ctx, as some clients do not.
	if r.down.Load() {
		return Result{}, ErrUnavailable
	}
	return r.MemoryStore.Do(ctx, op, effect)
}

type tiers struct {
	*Tiered
	t                *testing.T
	front, authority *remote
}

// withTiers runs test on a fake clock, with an authority, a front and opts.
func withTiers(t *testing.T, test func(*testing.T, tiers), opts ...TieredOption) {
	synctest.Test(t, func(t *testing.T) {
		s := tiers{t: t, front: &remote{MemoryStore: NewMemoryStore()}, authority: &remote{MemoryStore: NewMemoryStore()}}
		s.Tiered = NewTiered(s.authority, append(opts, WithFront(s.front))...)
		test(t, s)
		time.Sleep(time.Hour) // For calls that were left behind.
	})
}

var withLocal = WithLocalCache(1 << 20)

// wantCalls checks how many calls each remote has had since the last check.
func (s tiers) wantCalls(front, authority int64) {
	s.t.Helper()
	if f, a := s.front.calls.Swap(0), s.authority.calls.Swap(0); f != front || a != authority {
		s.t.Errorf("the front had %d calls and the authority %d, want %d and %d", f, a, front, authority)
	}
}

func TestEachReplayComesFromANearerTier(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		op := Op{Key: "k"}
		wantDo(t, s, op, errRan)
		s.wantCalls(1, 1)
		wantDo(t, s, op, errReplayed)
		s.wantCalls(1, 0)
		wantDo(t, s, op, errReplayed)
		s.wantCalls(0, 0)
		if got, want := s.Stats(), (TieredStats{LocalHits: 1, FrontHits: 1, LocalBytes: 206}); got != want {
			t.Errorf("Stats = %+v, want %+v", got, want)
		}
	}, withLocal)
}

func TestDuplicatesCollapseBeforeAnyNetworkCall(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		wantDo(t, s.authority.MemoryStore, Op{Key: "k", TraceID: "first"}, errRan)
		s.front.delay.Store(int64(time.Millisecond))
		var wg sync.WaitGroup
		for range 50 {
			wg.Go(func() { wantDo(t, s, Op{Key: "k"}, errReplayed) })
		}
		synctest.Wait()
		wg.Go(func() { wantDo(t, s, Op{Key: "k", Fingerprint: []byte("other")}, ErrMismatch) })
		if res, err := s.Do(t.Context(), Op{Key: "k"}, nil); res.TraceID != "first" {
			t.Errorf("a follower got the trace ID %q, with error %v", res.TraceID, err)
		}
		wg.Wait()
		s.wantCalls(1, 1)
	})
}

func TestDuplicatesOfARunningEffectAreRefusedInTheProcess(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		_, err := s.Do(t.Context(), Op{Key: "k"}, func(context.Context) ([]byte, error) {
			wantDo(t, s, Op{Key: "k"}, ErrInFlight)
			wantDo(t, s, Op{Key: "k", Fingerprint: []byte("other")}, ErrMismatch)
			return nil, nil
		})
		s.wantCalls(1, 1)
		if err != nil {
			t.Error(err)
		}
	})
}

func TestFollowerDoesNotShareItsLeadersOwnFailure(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		s.authority.delay.Store(int64(time.Second))
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		go s.Do(impatient, Op{Key: "left"}, nil) //nolint:errcheck // It gives up.
		synctest.Wait()
		wantDo(t, s, Op{Key: "left"}, errRan)

		go wantDo(t, s, Op{Key: "left", Fingerprint: []byte("other")}, ErrMismatch)
		synctest.Wait()
		wantDo(t, s, Op{Key: "left"}, errReplayed)

		go wantDo(t, s, Op{Key: "free", Flags: ClaimNever}, ErrNotClaimed)
		synctest.Wait()
		wantDo(t, s, Op{Key: "free"}, errRan)
	})
}

func TestFollowerLeavesWithItsContext(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		s.authority.delay.Store(int64(time.Minute))
		go wantDo(t, s, Op{Key: "k"}, errRan)
		synctest.Wait()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := s.Do(ctx, Op{Key: "k"}, nil); !errors.Is(err, ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got error %v", err)
		}
	})
}

func TestBreakerSkipsAFailingFrontAndProbesIt(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		n := 0
		send := func(calls int64, wantFront int64, wantOpen bool) {
			t.Helper()
			for range calls {
				n++
				wantDo(t, s, Op{Key: fmt.Sprint(n)}, errRan)
			}
			s.wantCalls(wantFront, calls)
			if s.Stats().BreakerOpen != wantOpen {
				t.Errorf("BreakerOpen is not %t", wantOpen)
			}
		}
		for _, down := range []bool{true, false, true} { // Only failures in a row count.
			s.front.down.Store(down)
			send(1, 1, false)
		}
		send(10, 1, true)
		time.Sleep(time.Minute)
		send(10, 1, true)
		s.front.down.Store(false)
		send(10, 0, true)
		time.Sleep(time.Minute)
		send(10, 10, false)
		if got := s.Stats(); got.FrontFailures != 4 || got.FrontSkips != 28 {
			t.Errorf("Stats = %+v, want 4 failures and 28 skips", got)
		}
	}, WithBreaker(2, time.Minute))
}

func TestHangingFrontCostsOnlyItsTimeout(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		s.front.delay.Store(int64(time.Minute))
		start := time.Now()
		for i := range 10 {
			wantDo(t, s, Op{Key: fmt.Sprint(i)}, errRan)
		}
		if took := time.Since(start); took != 3*250*time.Millisecond {
			t.Errorf("ten calls took %v, want three time-outs", took)
		}

		// One call probes, and those beside it do not wait.
		time.Sleep(time.Second)
		s.wantCalls(3, 10)
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() { wantDo(t, s, Op{Key: fmt.Sprint(i)}, errReplayed) })
		}
		wg.Wait()
		s.wantCalls(1, 10)
	})
}

func TestTiersSwitchOffAndOn(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		op := Op{Key: "k"}
		replays := func(tier Tier, on bool, front, authority int64) {
			t.Helper()
			if err := s.SetEnabled(tier, on); err != nil {
				t.Fatal(err)
			}
			for range 3 {
				wantDo(t, s, op, errReplayed)
			}
			s.wantCalls(front, authority)
		}
		wantDo(t, s, op, errRan)
		replays(TierLocal, true, 2, 1)
		replays(TierLocal, false, 3, 0)
		if n := s.Stats().LocalBytes; n != 0 {
			t.Errorf("a cache that is off holds %d bytes", n)
		}
		replays(TierFront, false, 0, 3)
		replays(TierFront, true, 3, 0)
		replays(TierLocal, true, 1, 0)

		for _, tier := range []Tier{TierLocal, TierFront, "redis"} {
			if NewTiered(s.authority).SetEnabled(tier, false) == nil {
				t.Errorf("no error for the absent tier %q", tier)
			}
		}
	}, withLocal)
}

func TestNoTierOutlivesTheAuthority(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		wantDo(t, s.authority.MemoryStore, Op{Key: "k", TTL: time.Hour}, errRan)
		time.Sleep(time.Hour - time.Second)
		for range 3 { // Each asks for a day.
			wantDo(t, s, Op{Key: "k"}, errReplayed)
		}
		s.wantCalls(2, 1)
		time.Sleep(time.Second)
		wantDo(t, s, Op{Key: "k"}, errRan)
	}, withLocal)
}

// timeless is a store that does not say when its records expire.
type timeless struct{ Store }

func (s timeless) Do(ctx context.Context, op Op, effect func(context.Context) ([]byte, error)) (Result, error) {
	res, err := s.Store.Do(ctx, op, effect)
	res.Expires = time.Time{}
	return res, err
}

func TestResultWithNoExpiryIsNotCached(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		s.Tiered = NewTiered(timeless{s.authority}, WithFront(s.front), withLocal)
		for _, want := range []error{errRan, errReplayed, errReplayed, errReplayed} {
			wantDo(t, s, Op{Key: "k"}, want)
		}
		s.wantCalls(4, 4)
	})
}

func TestEachTierChecksTheFingerprint(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		op, misuse := Op{Key: "k", Fingerprint: []byte("a")}, Op{Key: "k", Fingerprint: []byte("b")}
		wantDo(t, s.authority.MemoryStore, op, errRan)
		for range 2 { // With the front empty, and then filled.
			wantDo(t, s, misuse, ErrMismatch)
			s.wantCalls(1, 1)
			wantDo(t, s, op, errReplayed)
			s.front.calls.Store(0)
			s.authority.calls.Store(0)
		}
		wantDo(t, s, misuse, ErrMismatch)
		s.wantCalls(0, 0)
	}, withLocal)
}

func TestFrontsRefusalIsNotFinal(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		// A process has claimed the key in the front, and died.
		_, _ = s.front.Do(t.Context(), Op{Key: "k"}, func(context.Context) ([]byte, error) {
			wantDo(t, s, Op{Key: "k"}, errRan)
			wantDo(t, s, Op{Key: "k"}, errReplayed)
			return nil, errNotKept
		})
	})
}

func TestOnlyTheAuthorityHoldsAnUnknownOutcome(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		_, _ = s.Do(t.Context(), Op{Key: "k"}, func(context.Context) ([]byte, error) { return nil, ErrOutcomeUnknown })
		wantDo(t, s, Op{Key: "k"}, ErrOutcomeUnknown)
		wantDo(t, s.front, Op{Key: "k"}, errRan)
	})
}

func TestWithTheAuthorityDownTiersReplayButRunNothing(t *testing.T) {
	withTiers(t, func(t *testing.T, s tiers) {
		wantDo(t, s, Op{Key: "old"}, errRan)
		s.authority.down.Store(true)
		for range 5 {
			wantDo(t, s, Op{Key: "old"}, errReplayed)
			wantDo(t, s, Op{Key: "new"}, ErrUnavailable)
		}
		if got := s.Stats(); got.FrontFailures != 0 {
			t.Errorf("the front was counted as failing: %+v", got)
		}
		s.authority.down.Store(false)
		wantDo(t, s, Op{Key: "new"}, errRan)
	}, withLocal)
}

func TestKeysSeenOnceStayOutOfTheLocalCache(t *testing.T) {
	const keys = 5000
	s := NewTiered(NewMemoryStore(), withLocal)
	for i := range keys {
		wantDo(t, s, Op{Key: fmt.Sprint(i)}, errRan)
	}
	if let := s.Stats().LocalBytes / 200; let > keys/50 {
		t.Errorf("%d of %d keys got in", let, keys)
	}
}

func TestLocalCacheKeepsItsBoundAndItsHotKeys(t *testing.T) {
	const bound = 10_000
	withTiers(t, func(t *testing.T, s tiers) {
		hot := Op{Key: "hot"}
		wantDo(t, s, hot, errRan)
		wantDo(t, s, hot, errReplayed)
		for i := range 200 {
			wantDo(t, s, Op{Key: fmt.Sprint(i)}, errRan)
			wantDo(t, s, Op{Key: fmt.Sprint(i)}, errReplayed)
			calls := s.front.calls.Load()
			wantDo(t, s, hot, errReplayed)
			if s.front.calls.Load() != calls || s.Stats().LocalBytes > bound {
				t.Fatalf("after %d keys, the hot one has gone or the cache is too large: %+v", i, s.Stats())
			}
		}
		full := s.Stats().LocalBytes
		for range 3 {
			_, _ = s.Do(t.Context(), Op{Key: "huge"}, func(context.Context) ([]byte, error) { return make([]byte, bound), nil })
		}
		if got := s.Stats().LocalBytes; got != full || full < bound*9/10 {
			t.Errorf("the cache held %d bytes, and %d after a value that does not fit", full, got)
		}
	}, WithLocalCache(bound))
}
