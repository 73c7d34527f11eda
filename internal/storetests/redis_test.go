package storetests

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/internal/testenv"
)

func attempt(ctx context.Context) ([]byte, error) {
	return fmt.Append(nil, idempotent.Attempt(ctx)), nil
}

// proxiedRedis returns a store on the shared server through a proxy, and one that is not.
func proxiedRedis(t *testing.T, opts ...redisstore.Option) (via, direct *redisstore.Store, p *proxy) {
	client, prefix := testenv.Redis(t)
	p = startProxy(t, client.Options().Addr)
	proxied := redis.NewClient(&redis.Options{Addr: p.addr})
	t.Cleanup(func() { proxied.Close() })
	opts = append(opts, redisstore.WithPrefix(prefix))
	via, direct = redisstore.New(proxied, opts...), redisstore.New(client, opts...)
	wantResult(t, via, op("loads the scripts"), attempt, "1", false)
	return via, direct, p
}

// The hashes of format 1 are in users' servers, so this must never change.
func TestGoldenRedisValues(t *testing.T) {
	t.Parallel()
	client, prefix := testenv.Redis(t)
	s, ctx := redisstore.New(client, redisstore.WithPrefix(prefix)), t.Context()
	hash := func(state, value string) map[string]string {
		return map[string]string{
			"format": "1", "state": state, "fingerprint": "print", "value": value, "attempts": "1", "trace_id": "trace",
			"holder": "token", "lease_until": "1767225600000",
		}
	}
	for state, outcome := range map[string]error{"success": nil, "failed": errDeclined, "unknown": idempotent.ErrOutcomeUnknown} {
		o, want := op(state), hash(state, map[string]string{"success": "\x00\xff"}[state])
		o.TraceID = "trace"
		_, _ = s.Do(ctx, o, func(context.Context) ([]byte, error) { return []byte("\x00\xff"), outcome })
		got := client.HGetAll(ctx, prefix+"idem:"+state).Val()
		if len(got["holder"]) == 26 && len(got["lease_until"]) == 13 {
			got["holder"], got["lease_until"] = want["holder"], want["lease_until"]
		}
		if ttl := client.TTL(ctx, prefix+"idem:"+state).Val(); !maps.Equal(got, want) || ttl.Round(time.Hour) != 24*time.Hour {
			t.Errorf("wrote %q for %v\nwant %q for a day", got, ttl, want)
		}
	}

	running, later, damaged := hash("pending", ""), hash("failed", ""), hash("success", "")
	running["lease_until"], later["format"] = "7258118400000", "2"
	delete(damaged, "value")
	for key, fields := range map[string]map[string]string{
		"success": hash("success", "\x00\xff"), "failed": hash("failed", ""), "unknown": hash("unknown", ""),
		"crashed": hash("pending", ""), "running": running, "later": later, "damaged": damaged,
	} {
		must(t, client.HSet(ctx, prefix+"idem:old "+key, fields).Err())
	}
	wantResult(t, s, op("old success"), attempt, "\x00\xff", true)
	wantResult(t, s, op("old failed"), attempt, "2", false)
	wantResult(t, s, op("old crashed"), attempt, "2", false)
	for key, want := range map[string]error{
		"unknown": idempotent.ErrOutcomeUnknown, "running": idempotent.ErrInFlight, "later": idempotent.ErrUnavailable, "damaged": idempotent.ErrUnavailable,
	} {
		_, err := s.Do(ctx, op("old "+key), attempt)
		wantError(t, err, want)
	}

	must(t, s.Lock(ctx, "acme", "42", "order-7", func(context.Context) error {
		if state := client.HGet(ctx, prefix+"lock:73adcc5968bc711e9b3790f4356c28fd", "state").Val(); state != "pending" {
			t.Errorf("the lock's state is %q", state)
		}
		return nil
	}))
}

func TestRedisRoundTripsAndLostScripts(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	client := server.Client(t)
	s := redisstore.New(client, redisstore.WithLease(time.Hour))
	wantResult(t, s, op("a"), func(ctx context.Context) ([]byte, error) {
		return []byte("v"), client.ScriptFlush(ctx).Err()
	}, "v", false)
	wantResult(t, s, op("a"), nil, "v", true)

	trips := func(replayed bool) uint32 { // Each takes a connection from the pool.
		before := *client.PoolStats()
		wantResult(t, s, op("b"), returning("v"), "v", replayed)
		return client.PoolStats().Hits + client.PoolStats().Misses - before.Hits - before.Misses
	}
	if fresh, replay := trips(false), trips(true); fresh != 2 || replay != 1 {
		t.Errorf("%d round trips for a new key and %d for a replay, want 2 and 1", fresh, replay)
	}
}

func TestRedisClientsOwnRetries(t *testing.T) {
	t.Parallel()
	s, _, p := proxiedRedis(t)
	for key, text := range map[string]string{"claim": "idem:claim", "completion": "success"} {
		p.trap.Store(&trap{text: text, delivered: true})
		wantResult(t, s, op(key), attempt, "1", false)
		p.sprang(t)
		wantResult(t, s, op(key), attempt, "1", true)
	}

	p.trap.Store(&trap{text: "failed", delivered: true})
	must(t, s.Lock(t.Context(), "t", "r", "a", func(context.Context) error { return nil }))
	p.sprang(t)
}

func TestRedisOutage(t *testing.T) {
	t.Parallel()
	s, direct, p := proxiedRedis(t)
	wantResult(t, s, op("brief"), func(context.Context) ([]byte, error) {
		p.down.Store(true)
		time.AfterFunc(time.Second, func() { p.down.Store(false) }) // Longer than the client's retries.
		return []byte("v"), nil
	}, "v", false)
	wantResult(t, direct, op("brief"), nil, "v", true)

	s, _, p = proxiedRedis(t, redisstore.WithLease(100*time.Millisecond))
	_, err := s.Do(t.Context(), op("long"), func(context.Context) ([]byte, error) {
		p.down.Store(true)
		return nil, nil
	})
	wantError(t, err, idempotent.ErrUnavailable, idempotent.ErrOutcomeUnknown)
	_, err = s.Do(t.Context(), op("new"), nil)
	wantError(t, err, idempotent.ErrUnavailable)
	wantError(t, s.Lock(t.Context(), "t", "r", "a", nil), idempotent.ErrUnavailable)
}

func TestRedisThroughAFailover(t *testing.T) {
	t.Parallel()
	set := testenv.StartRedisSentinel(t)
	client := set.Client(t)
	s := redisstore.New(client, redisstore.WithLease(time.Hour))
	wantResult(t, s, op("before"), attempt, "1", false)
	finish := hold(t, s, op("during"), attempt)
	eventually(t, func() error { // What has not reached the replica is lost.
		_, err := client.Pipelined(t.Context(), func(p redis.Pipeliner) error {
			p.Set(t.Context(), "marker", 1, 0)
			return p.Do(t.Context(), "WAIT", 1, 0).Err()
		})
		return err
	})
	set.Failover()
	must(t, finish())
	wantResult(t, s, op("before"), nil, "1", true)
	wantResult(t, s, op("during"), nil, "1", true)
}

func TestLock(t *testing.T) {
	t.Parallel()
	client, prefix := testenv.Redis(t)
	s, ctx := redisstore.New(client, redisstore.WithPrefix(prefix)), t.Context()
	nothing := func(context.Context) error { return nil }

	for _, outcome := range []error{nil, errDeclined, idempotent.ErrOutcomeUnknown, nil} {
		err := s.Lock(ctx, "acme", "order", "refund", func(ctx context.Context) error {
			wantError(t, s.Lock(ctx, "acme", "order", "refund", nothing), idempotent.ErrInFlight)
			for _, name := range [][3]string{{"other", "order", "refund"}, {"acme", "orderr", "efund"}, {"acme", "order", "ship"}} {
				must(t, s.Lock(ctx, name[0], name[1], name[2], nothing))
			}
			return outcome
		})
		if err != outcome { //nolint:errorlint // As it is.
			t.Errorf("got error %v, want %v", err, outcome)
		}
	}

	wantResult(t, s, op("outer"), func(ctx context.Context) (key []byte, err error) {
		err = s.Lock(ctx, "t", "r", "a", func(ctx context.Context) error {
			key = []byte(idempotent.ScopedKey(ctx))
			return nil
		})
		return key, err
	}, "outer", false)

	var inside, entered atomic.Int32
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			eventually(t, func() error {
				return s.Lock(ctx, "t", "r", "race", func(context.Context) error {
					if inside.Add(1) > 1 {
						t.Error("two holders at once")
					}
					time.Sleep(time.Millisecond)
					entered.Add(1)
					inside.Add(-1)
					return nil
				})
			})
		})
	}
	wg.Wait()
	if entered.Load() != 8 {
		t.Errorf("%d holders, want 8", entered.Load())
	}
}

func TestLostLockIsReported(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	s := redisstore.New(server.Client(t), redisstore.WithLease(300*time.Millisecond))
	wantError(t, s.Lock(t.Context(), "t", "r", "a", func(ctx context.Context) error {
		server.Flush()
		<-ctx.Done()
		wantError(t, context.Cause(ctx), idempotent.ErrLeaseLost)
		return nil
	}), idempotent.ErrLeaseLost)
}

func TestTiersOutliveRedis(t *testing.T) {
	each(t, []backend{pgxStdlib}, func(t *testing.T, f *fixture) {
		server := testenv.StartRedis(t)
		s := idempotent.NewTiered(f.store(t), idempotent.WithFront(redisstore.New(server.Client(t))), idempotent.WithBreaker(1, 20*time.Millisecond))
		for i, fault := range []func(){server.Flush, server.Kill, server.Restart} {
			key := fmt.Sprint(i)
			wantResult(t, s, op(key), func(ctx context.Context) ([]byte, error) {
				fault()
				return f.post(key, nil)(ctx)
			}, key, false)
			wantResult(t, s, op(key), f.post(key, nil), key, true)
		}
		hits := s.Stats().FrontHits
		eventually(t, func() error {
			wantResult(t, s, op("0"), nil, "0", true)
			if s.Stats().FrontHits == hits {
				return fmt.Errorf("the front is not back in use: %+v", s.Stats())
			}
			return nil
		})
		f.wantRows(t, "ledger", 3)
	})
}

// The front is filled over a slow network, by a replay that asks for a longer TTL.
func TestRedisExpiresNoLaterThanTheAuthority(t *testing.T) {
	t.Parallel()
	client, prefix := testenv.Redis(t)
	authority, o := idempotent.NewMemoryStore(), op("k")
	o.TTL = time.Hour
	res, err := authority.Do(t.Context(), o, returning("v"))
	must(t, err)

	slow := redis.NewClient(&redis.Options{Addr: client.Options().Addr})
	t.Cleanup(func() { slow.Close() })
	slow.AddHook(delay(50 * time.Millisecond))
	s := idempotent.NewTiered(authority, idempotent.WithFront(redisstore.New(slow, redisstore.WithPrefix(prefix))), idempotent.WithFrontTimeout(time.Minute))
	wantResult(t, s, op("k"), nil, "v", true)

	left := time.Until(res.Expires)
	if ttl := client.PTTL(t.Context(), prefix+"idem:k").Val(); ttl > left || ttl < left-time.Minute {
		t.Errorf("Redis keeps the record for %v, and the authority for %v", ttl, left)
	}
}

type delay time.Duration

func (d delay) DialHook(next redis.DialHook) redis.DialHook { return next }

func (d delay) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (d delay) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		time.Sleep(time.Duration(d))
		return next(ctx, cmd)
	}
}
