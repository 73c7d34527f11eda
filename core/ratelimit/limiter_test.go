package ratelimit

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var ann = Key{Tenant: "acme", Name: "ann"}

func mustNew(t testing.TB, limit Limit, opts ...Option) *Limiter {
	t.Helper()
	l, err := New("test", limit, opts...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestAlgorithms(t *testing.T) {
	type step struct{ wait, cost, remaining, retry, reset int64 } // The times are seconds.
	for name, c := range map[string]struct {
		limit Limit
		steps []step
	}{
		"a window closes on time": {Window(3, time.Minute), []step{
			{0, 0, 3, 0, 0}, {5, 1, 2, 0, 60}, {20, 3, 2, 40, 40}, {20, 2, 0, 0, 20}, {19, 1, 0, 1, 1}, {1, 3, 0, 0, 60},
		}},
		"a lockout is renewed": {Lockout(2, time.Minute), []step{
			{0, 1, 1, 0, 60}, {50, 1, 0, 0, 60}, {50, 1, 0, 60, 60}, {50, 0, 0, 0, 10}, {10, 1, 1, 0, 60},
		}},
		"a burst comes back evenly": {Smooth(6, time.Minute, 3), []step{
			{0, 3, 0, 0, 30}, {4, 1, 0, 6, 26}, {6, 2, 1, 10, 20}, {0, 1, 0, 0, 30}, {1000, 1, 2, 0, 10},
		}},
	} {
		synctest.Test(t, func(t *testing.T) {
			l := mustNew(t, c.limit)
			for i, s := range c.steps {
				time.Sleep(time.Duration(s.wait) * time.Second)
				want := Decision{
					Allowed: s.retry == 0, Reason: ReasonWithinLimit, Limit: c.limit.capacity(), Remaining: s.remaining,
					RetryAfter: time.Duration(s.retry) * time.Second, ResetAfter: time.Duration(s.reset) * time.Second,
				}
				if !want.Allowed {
					want.Reason = ReasonLimited
				}
				got := l.AllowN(t.Context(), ann, s.cost)
				got.RetryAfter = got.RetryAfter.Truncate(time.Millisecond)
				if got != want {
					t.Errorf("%s, step %d: got %+v, want %+v", name, i, got, want)
				}
			}
		})
	}
}

func TestWaitingIsEnoughAndTheRateHolds(t *testing.T) {
	for seed := range uint64(300) {
		synctest.Test(t, func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 2)) //nolint:gosec // Seeded on purpose.
			upTo := func(most float64) int64 { return int64(math.Pow(most, rng.Float64())) }
			count, period := upTo(maxCount), time.Duration(upTo(30*86400e3))*time.Millisecond
			limit := []Limit{Window(count, period), Lockout(count, period), Smooth(count, period, upTo(min(maxCount, 10*float64(count))))}[min(seed%6, 2)]
			l, began, spent := mustNew(t, limit), time.Now(), 0.0
			for range 50 {
				cost := 1 + rng.Int64N(limit.capacity())
				if d := l.AllowN(t.Context(), ann, cost); !d.Allowed {
					time.Sleep(d.RetryAfter)
					if again := l.AllowN(t.Context(), ann, cost); !again.Allowed {
						t.Fatalf("seed %d, %+v: waited for %+v, and got %+v", seed, limit, d, again)
					}
				}
				spent += float64(cost)
				if most := float64(limit.capacity()) + float64(count)*float64(time.Since(began))/float64(period); spent > most*(1+1e-12) {
					t.Fatalf("seed %d, %+v: %v spent, of %v", seed, limit, spent, most)
				}
			}
		})
	}
}

func TestRequestsThatNeverFit(t *testing.T) {
	for _, c := range []struct {
		limit Limit
		cost  int64
	}{
		{Window(0, time.Second), 1}, {Window(0, time.Second), 0}, {Smooth(0, time.Second, 5), 1},
		{Window(5, time.Second), 6}, {Smooth(100, time.Second, 5), 6}, {Window(5, time.Second), -1}, {Window(5, time.Second), math.MaxInt64},
	} {
		l := mustNew(t, c.limit)
		if d := l.AllowN(t.Context(), ann, c.cost); d != (Decision{Reason: ReasonNeverFits, Limit: c.limit.capacity()}) {
			t.Errorf("%+v: got %+v", c, d)
		}
		if d := l.AllowN(t.Context(), ann, 0); d.Remaining != d.Limit {
			t.Errorf("%+v: the refusal changed the counter: %+v", c, d)
		}
	}
}

func TestConcurrentRequestsGetExactlyTheLimit(t *testing.T) {
	for _, limit := range []Limit{Window(500, time.Hour), Smooth(1, time.Hour, 500)} {
		l := mustNew(t, limit)
		var allowed atomic.Int64
		var clients sync.WaitGroup
		for range 200 {
			clients.Go(func() {
				for range 10 {
					if l.Allow(t.Context(), ann).Allowed {
						allowed.Add(1)
					}
				}
			})
		}
		clients.Wait()
		if allowed.Load() != 500 {
			t.Errorf("%+v: %d allowed", limit, allowed.Load())
		}
	}
}

func TestKeysAndTenants(t *testing.T) {
	limits := map[string]Limit{"big": Smooth(1, time.Hour, 7), "broken": Window(-1, time.Hour)}
	l := mustNew(t, Window(1, time.Hour), WithLogger(slog.New(slog.DiscardHandler)), WithTenantLimits(func(_ context.Context, tenant string) (Limit, bool) {
		limit, ok := limits[tenant]
		return limit, ok
	}))
	count := func(key Key) (n int) {
		for l.Allow(t.Context(), key).Allowed {
			n++
		}
		return n
	}
	for key, want := range map[Key]int{{"a", "bc"}: 1, {"ab", "c"}: 1, {"a", ""}: 1, {"big", "c"}: 7, {"broken", "c"}: 0} {
		got := count(key)
		if err := l.Reset(t.Context(), key); got != want || count(key) != want || (err != nil) != (want == 0) {
			t.Errorf("%v: %d allowed, want %d, and as many after Reset (%v)", key, got, want, err)
		}
	}
}

func TestIPName(t *testing.T) {
	for text, want := range map[string]string{
		"192.0.2.1": "ip:192.0.2.1", "::ffff:192.0.2.1": "ip:192.0.2.1", "2001:db8:0:1:aaaa::1%eth0": "ip:2001:db8:0:1::/64", "": "ip:",
	} {
		if addr, _ := netip.ParseAddr(text); IPName(addr) != want {
			t.Errorf("%s: got %s", text, IPName(addr))
		}
	}
}

func TestAFloodOfKeysIsBoundedAndFreesNobody(t *testing.T) {
	for _, limit := range []Limit{Window(5, time.Hour), Smooth(1, time.Hour, 5)} {
		l := mustNew(t, limit, WithMaxKeys(100))
		l.AllowN(t.Context(), ann, 5)
		for i := range 3000 {
			if !l.Allow(t.Context(), Key{Name: fmt.Sprint(i)}).Allowed {
				t.Fatal("a new key was refused")
			}
		}
		if n, d := len(l.memory.shards[0].counters), l.Allow(t.Context(), ann); n != 100 || d.Allowed {
			t.Errorf("%+v: %d counters, and the spent key gets %+v", limit, n, d)
		}
	}
}

func TestAllowAllocatesNothing(t *testing.T) {
	l := mustNew(t, Smooth(1, time.Hour, 50))
	if n := testing.AllocsPerRun(100, func() { l.Allow(t.Context(), ann) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestBadSettings(t *testing.T) {
	good := Window(1, time.Second)
	errorOf := func(_ *Limiter, err error) error { return err }
	for want, err := range map[string]error{
		`name "a:b"`:  errorOf(New("a:b", good)),
		"not made by": errorOf(New("a", Limit{})),
		"count -1":    errorOf(New("a", Window(-1, time.Second))),
		"period 60ns": errorOf(New("a", Window(1, 60))),
		"burst 0":     errorOf(New("a", Smooth(1, time.Second, 0))),
		"come back":   errorOf(New("a", Smooth(1, time.Hour, 1e6))),
		"choose":      errorOf(New("a", good, WithStore(new(testStore), 0))),
		"is nil":      errorOf(New("a", good, WithStore(nil, FailOpen))),
		"WithMaxKeys": errorOf(New("a", good, WithMaxKeys(0))),
		"WithHook":    errorOf(New("a", good, WithHook(nil))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
