package rulestests

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/internal/testenv"
)

func remaining(t *testing.T, l *ratelimit.Limiter) int64 {
	t.Helper()
	d := l.AllowN(t.Context(), ann, 0)
	if d.Degraded {
		t.Fatalf("got %+v", d)
	}
	return d.Remaining
}

func testSettlesAsMemoryDoes(t *testing.T, c redis.UniversalClient, prefix string) {
	rng := rand.New(rand.NewPCG(3, 4)) //nolint:gosec // Seeded on purpose.
	for _, limit := range slowLimits(40) {
		limiters := [2]*ratelimit.Limiter{newLimiter(t, limit), newLimiter(t, limit, inRedis(c, prefix))}
		var open [][2]*ratelimit.Charge
		for step := range 200 {
			choice, cost := rng.IntN(20), rng.Int64N(12)
			switch {
			case choice == 0:
				must(t, limiters[0].Reset(t.Context(), ann))
				must(t, limiters[1].Reset(t.Context(), ann))
			case choice < 11 || len(open) == 0:
				open = append(open, [2]*ratelimit.Charge{limiters[0].Charge(t.Context(), ann, cost), limiters[1].Charge(t.Context(), ann, cost)})
			default:
				i := max(0, len(open)-1-rng.IntN(5))
				cost *= rng.Int64N(2)
				must(t, open[i][0].Settle(t.Context(), cost))
				must(t, open[i][1].Settle(t.Context(), cost))
				open = append(open[:i], open[i+1:]...)
			}
			// A smooth counter drains while the test runs, so the two can round differently.
			inMemory, onRedis := remaining(t, limiters[0]), remaining(t, limiters[1])
			gap := inMemory - onRedis
			if gap != 0 && (limit.Burst == 0 || gap*gap > 1) {
				t.Fatalf("%+v, step %d: %d remain in memory, and %d on Redis", limit, step, inMemory, onRedis)
			}
		}
	}
}

func TestRedisSettlesAsMemoryDoes(t *testing.T) {
	c, prefix := testenv.Redis(t)
	testSettlesAsMemoryDoes(t, c, prefix)

	for _, key := range c.Keys(t.Context(), prefix+"*").Val() {
		if c.PTTL(t.Context(), key).Val() == -1 {
			t.Errorf("%s never expires", key)
		}
	}
}

func TestALateRefundOnRedisLeavesLaterSpendingAlone(t *testing.T) {
	t.Parallel()
	c, prefix := testenv.Redis(t)
	const short, long = 20 * time.Millisecond, 24 * time.Hour
	for _, limitOf := range []func(time.Duration) ratelimit.Limit{
		func(d time.Duration) ratelimit.Limit { return ratelimit.Window(10, d) },
		func(d time.Duration) ratelimit.Limit { return ratelimit.Lockout(10, d) },
	} {
		// The two limiters share a counter. The second one's window outlasts the test.
		first, second := newLimiter(t, limitOf(short), inRedis(c, prefix)), newLimiter(t, limitOf(long), inRedis(c, prefix))
		charge := first.Charge(t.Context(), ann, 5)
		time.Sleep(2 * short)
		second.AllowN(t.Context(), ann, 6)
		must(t, charge.Refund(t.Context()))
		if got := remaining(t, second); got != 4 {
			t.Errorf("%+v: %d remain, and not 4", limitOf(long), got)
		}
	}

	// A smooth limit gives back one unit each 50 ms. The first has drained before the refund.
	l := newLimiter(t, ratelimit.Smooth(20, time.Second, 10_000), inRedis(c, prefix))
	drained := l.Charge(t.Context(), ann, 1)
	time.Sleep(60 * time.Millisecond)
	l.AllowN(t.Context(), ann, 9000)
	must(t, drained.Refund(t.Context()))
	for _, key := range c.Keys(t.Context(), prefix+"*:state:*").Val() {
		if state := c.Get(t.Context(), key).Val(); len(state) == 24 && state[8:16] != string(make([]byte, 8)) {
			t.Errorf("units that had drained were refunded: the state is %x", state)
		}
	}
}

// lossyClient reaches Redis through a proxy that loses every third reply to a script.
func lossyClient(t *testing.T, addr string) (_ *redis.Client, lost *atomic.Int64) {
	var scripts atomic.Int64
	lost = new(atomic.Int64)
	proxy := testenv.Proxy(t, addr, func(client, server net.Conn) {
		var lose atomic.Bool
		cut := func() {
			client.Close()
			server.Close()
		}
		go testenv.Pump(server, client, cut, func(request []byte) bool {
			if bytes.Contains(request, []byte("evalsha")) && scripts.Add(1)%3 == 0 {
				lose.Store(true)
				lost.Add(1)
			}
			return true
		})
		testenv.Pump(client, server, cut, func([]byte) bool { return !lose.Load() })
	})
	c := redis.NewClient(&redis.Options{Addr: proxy, MaxRetries: 20, MinRetryBackoff: -1, MaxRetryBackoff: -1})
	t.Cleanup(func() { c.Close() })
	return c, lost
}

func TestAScriptSentTwiceCountsOnce(t *testing.T) {
	direct, prefix := testenv.Redis(t)
	lossy, lost := lossyClient(t, direct.Options().Addr)
	for _, limit := range slowLimits(120) {
		l := newLimiter(t, limit, inRedis(lossy, prefix))
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				for range 4 {
					charge := l.Charge(t.Context(), ann, 3)
					if err := charge.Settle(t.Context(), 2); err != nil || !charge.Decision().Allowed {
						t.Errorf("%+v: got %+v, %v", limit, charge.Decision(), err)
					}
				}
			})
		}
		callers.Wait()
		for range 40 { // The last of these fits only if it is not counted again.
			if d := l.Allow(t.Context(), ann); !d.Allowed {
				t.Fatalf("%+v: got %+v", limit, d)
			}
		}
		if got := remaining(t, l); got != 0 {
			t.Errorf("%+v: %d remain", limit, got)
		}
	}
	if lost.Load() == 0 {
		t.Error("no reply was lost")
	}
}

func TestARedisThatNeverAnswersHasFailed(t *testing.T) {
	t.Parallel()
	direct, prefix := testenv.Redis(t)
	var hangs atomic.Bool
	hangs.Store(true)
	addr := testenv.Proxy(t, direct.Options().Addr, func(client, server net.Conn) {
		if hangs.Load() {
			<-t.Context().Done()
			return
		}
		pass := func([]byte) bool { return true }
		go testenv.Pump(server, client, func() { server.Close() }, pass)
		testenv.Pump(client, server, func() { client.Close() }, pass)
	})
	c := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: -1, PoolSize: 50})
	defer c.Close()
	counters := redisstore.NewCounters(c, redisstore.WithPrefix(prefix))
	l, err := ratelimit.New("api", perHour(5), ratelimit.WithStore(counters, ratelimit.FailOpen), ratelimit.WithLogger(discard))
	must(t, err)

	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			defer cancel()
			if d := l.Allow(ctx, ann); !d.Allowed || !d.Degraded {
				t.Errorf("got %+v", d)
			}
		})
	}
	callers.Wait()

	// The connections that hang are still open, and must not hold up the new ones.
	hangs.Store(false)
	testenv.Eventually(t, "counting again", func() error {
		if l.Allow(t.Context(), ann).Degraded {
			return context.DeadlineExceeded
		}
		return nil
	})
}
