package rulestests

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/internal/testenv"
)

var ann = ratelimit.Key{Tenant: "acme", Name: "ann"}

func inRedis(c redis.UniversalClient, prefix string) ratelimit.Option {
	return ratelimit.WithStore(redisstore.NewCounters(c, redisstore.WithPrefix(prefix)), ratelimit.FailClosed)
}

// slowLimits give nothing back while a test runs.
func slowLimits(n int64) []ratelimit.Limit {
	const month = 30 * 24 * time.Hour
	return []ratelimit.Limit{ratelimit.Window(n, month), ratelimit.Lockout(n, month), ratelimit.Smooth(n, month, n)}
}

func testExactlyTheLimit(t *testing.T, clients [2]redis.UniversalClient, prefix string) {
	for _, limit := range slowLimits(333) {
		limiters := [2]*ratelimit.Limiter{newLimiter(t, limit, inRedis(clients[0], prefix)), newLimiter(t, limit, inRedis(clients[1], prefix))}
		var allowed, limited atomic.Int64
		var callers sync.WaitGroup
		for i := range 200 {
			callers.Go(func() {
				for range 3 {
					if d := limiters[i%2].Allow(t.Context(), ann); d.Allowed {
						allowed.Add(1)
					} else if d.Reason == ratelimit.ReasonLimited {
						limited.Add(1)
					}
				}
			})
		}
		callers.Wait()
		if allowed.Load() != 333 || limited.Load() != 600-333 {
			t.Errorf("%+v: %d allowed and %d limited", limit, allowed.Load(), limited.Load())
		}
	}
}

func TestTwoLimitersAdmitExactlyTheLimit(t *testing.T) {
	a, prefix := testenv.Redis(t)
	b, _ := testenv.Redis(t)
	testExactlyTheLimit(t, [2]redis.UniversalClient{a, b}, prefix)
}

func TestOnCluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartRedisCluster(t)
	clients := [2]redis.UniversalClient{cluster.Client(t), cluster.Client(t)}
	for range 2 {
		testExactlyTheLimit(t, clients, "belay:")
		cluster.Flush()
	}
	for _, prefix := range []string{"belay:", "{tagged}:", "{}empty:", "open{"} {
		testSettlesAsMemoryDoes(t, clients[0], prefix)
	}
	testChangeReachesEveryEngine(t, clients[0], "belay:")
}

func TestRedisCountsAsMemoryDoes(t *testing.T) {
	c, prefix := testenv.Redis(t)
	rng := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // Seeded on purpose.
	for _, limit := range append(slowLimits(20), slowLimits(1e14)[:2]...) {
		limiters := []*ratelimit.Limiter{newLimiter(t, limit), newLimiter(t, limit, inRedis(c, prefix))}
		for step := range 100 {
			cost := rng.Int64N(limit.Count / 3)
			if step%10 == 1 {
				cost = 0
			}
			var got [2]ratelimit.Decision
			for i, l := range limiters {
				if step%20 == 0 {
					must(t, l.Reset(t.Context(), ann))
				}
				got[i] = l.AllowN(t.Context(), ann, cost)
				got[i].ResetAfter, got[i].RetryAfter = got[i].ResetAfter.Round(time.Hour), got[i].RetryAfter.Round(time.Hour)
			}
			if got[0] != got[1] {
				t.Fatalf("%+v, step %d: memory gives %+v, and Redis %+v", limit, step, got[0], got[1])
			}
		}
	}
}

func TestWaitingIsEnoughOnRedis(t *testing.T) {
	t.Parallel()
	c, prefix := testenv.Redis(t)
	const period = 7500 * time.Microsecond
	for _, limit := range []ratelimit.Limit{ratelimit.Window(3, period), ratelimit.Lockout(3, period), ratelimit.Smooth(7, period, 3)} {
		l := newLimiter(t, limit, inRedis(c, prefix))
		for range 40 {
			if d := l.AllowN(t.Context(), ann, 2); !d.Allowed {
				time.Sleep(d.RetryAfter)
				if again := l.AllowN(t.Context(), ann, 2); !again.Allowed {
					t.Fatalf("%+v: waited for %+v, and got %+v", limit, d, again)
				}
			}
		}
	}
}

// The stored forms of version 1, and what a request does to their expiry.
func TestCounterFormats(t *testing.T) {
	c, prefix := testenv.Redis(t)
	ctx, counters, key := t.Context(), redisstore.NewCounters(c, redisstore.WithPrefix(prefix)), prefix+"limit:1:name"
	bucket, err := binary.Append(nil, binary.LittleEndian, []float64{7, float64(c.Time(ctx).Val().Add(-48 * time.Hour).UnixMicro())})
	must(t, err)
	for _, test := range []struct {
		limit        ratelimit.Limit
		stored, want string
	}{
		{ratelimit.Window(9, 24*time.Hour), "7", "8 spent for 1h0m0s"},
		{ratelimit.Lockout(9, 24*time.Hour), "7", "8 spent for 24h0m0s"},
		{ratelimit.Smooth(1, 24*time.Hour, 9), string(bucket), "6 spent for 144h0m0s"},
	} {
		must(t, c.Set(ctx, key, test.stored, time.Hour).Err())
		usage, err := counters.Take(ctx, "name", test.limit, 1)
		if got := fmt.Sprintf("%.0f spent for %v", usage.Spent, c.TTL(ctx, key).Val().Round(time.Hour)); got != test.want {
			t.Errorf("%+v: got %s, %v; want %s", test.limit, got, err, test.want)
		}
	}
}

func TestCountersThroughAFlushAndAnOutage(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	c := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1, DialerRetries: 1})
	defer c.Close()
	l := newLimiter(t, perHour(5), inRedis(c, ""))
	l.Allow(t.Context(), ann)
	must(t, c.ScriptFlush(t.Context()).Err())
	if d := l.Allow(t.Context(), ann); !d.Allowed || d.Remaining != 3 {
		t.Errorf("after SCRIPT FLUSH, got %+v", d)
	}

	server.Kill()
	for range 10 {
		if d := l.Allow(t.Context(), ann); d != (ratelimit.Decision{Limit: 5, Degraded: true}) {
			t.Errorf("with Redis down, got %+v", d)
		}
	}
	server.Restart()
	testenv.Eventually(t, "counting again", func() error {
		if d := l.Allow(t.Context(), ann); !d.Allowed {
			return fmt.Errorf("got %+v", d)
		}
		return nil
	})
}
