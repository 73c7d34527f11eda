package rulestests

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/internal/testenv"
)

// fleet is engines on one store and one Redis. Their TTL outlasts the test, so only an
// invalidation changes what they decide.
type fleet struct {
	t       *testing.T
	prefix  string
	version atomic.Int64
	loads   atomic.Int64
}

func (f *fleet) Load(context.Context, string) (rules.RuleSet, error) {
	f.loads.Add(1)
	return denying(fmt.Sprint("v", f.version.Load())), nil
}

// instance is an engine, and what its cache has told it.
type instance struct {
	*rules.Engine
	notices chan []string
}

func (f *fleet) cache(c redis.UniversalClient) *redisstore.RuleCache {
	cache := redisstore.NewRuleCache(c, redisstore.WithPrefix(f.prefix))
	f.t.Cleanup(func() { cache.Close() })
	return cache
}

// start returns an instance that has found its place in the stream of changes.
func (f *fleet) start(c redis.UniversalClient) instance {
	cache, in := f.cache(c), instance{notices: make(chan []string, 100)}
	in.Engine = rules.NewEngine(f, rules.WithTTL(time.Hour), rules.WithLoadTimeout(time.Minute), rules.WithLogger(discard),
		rules.WithCache(observedCache{cache, in.notices}))
	f.wantNotice(in)
	return in
}

type observedCache struct {
	*redisstore.RuleCache
	notices chan<- []string
}

func (o observedCache) Notify(changed func(...string)) {
	o.RuleCache.Notify(func(tenants ...string) {
		changed(tenants...)
		o.notices <- tenants
	})
}

// wantNotice waits for the next notice, which names no tenant if it is about all.
func (f *fleet) wantNotice(in instance, want ...string) {
	f.t.Helper()
	select {
	case got := <-in.notices:
		if !slices.Equal(got, want) {
			f.t.Fatalf("told of %q, want %q", got, want)
		}
	case <-time.After(time.Minute):
		f.t.Fatalf("never told of %q", want)
	}
}

func (f *fleet) wantCurrent(instances ...instance) {
	f.t.Helper()
	for _, in := range instances {
		if d := in.Check(f.t.Context(), eve); d.RuleID != fmt.Sprint("v", f.version.Load()) {
			f.t.Fatalf("got %+v at version %d", d, f.version.Load())
		}
	}
}

func testChangeReachesEveryEngine(t *testing.T, c redis.UniversalClient, prefix string) {
	f := &fleet{t: t, prefix: prefix}
	a, b := f.start(c), f.start(c)
	f.wantCurrent(a, b)
	for range 2 {
		f.version.Add(1)
		must(t, a.Invalidate(t.Context(), "acme"))
		f.wantCurrent(a)
		f.wantNotice(b, "acme")
		f.wantCurrent(b)
	}
	if f.loads.Load() != 3 {
		t.Errorf("%d loads of three versions", f.loads.Load())
	}
}

func TestChangeReachesEveryEngine(t *testing.T) {
	t.Parallel()
	c, prefix := testenv.Redis(t)
	testChangeReachesEveryEngine(t, c, prefix)
}

// cutOff fails a client's commands while it is set.
type cutOff struct{ atomic.Bool }

func (*cutOff) DialHook(next redis.DialHook) redis.DialHook { return next }

func (*cutOff) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (c *cutOff) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if c.Load() {
			return errors.New("the reply was lost")
		}
		return err
	}
}

func TestAnEngineThatWasCutOffCatchesUp(t *testing.T) {
	t.Parallel()
	server, f, cut := testenv.StartRedis(t), &fleet{t: t}, new(cutOff)
	admin, c := server.Client(t), server.Client(t)
	c.AddHook(cut)
	in := f.start(c)
	for _, absence := range []struct {
		then    func()
		notices []string
	}{
		{func() { time.Sleep(300 * time.Millisecond) }, []string{"acme"}},
		{func() {
			must(t, f.cache(admin).Invalidate(t.Context(), "other"))
			must(t, admin.XTrimMaxLen(t.Context(), "rules:changes", 1).Err())
		}, nil},
		{server.Flush, nil},
	} {
		f.wantCurrent(in)
		cut.Store(true)
		f.version.Add(1)
		must(t, f.cache(admin).Invalidate(t.Context(), "acme"))
		absence.then()
		cut.Store(false)
		f.wantNotice(in, absence.notices...)
		f.wantCurrent(in)
	}

	server.Kill()
	f.version.Add(1)
	if err := in.Invalidate(t.Context(), "acme"); err == nil {
		t.Error("Invalidate hides that Redis is down")
	}
	f.wantCurrent(in)
}

func TestASlowLoadCannotRefillTheCache(t *testing.T) {
	c, prefix := testenv.Redis(t)
	ctx, cache := t.Context(), (&fleet{t: t, prefix: prefix}).cache(c)
	_, before, err := cache.Get(ctx, "acme")
	must(t, err)
	must(t, cache.Invalidate(ctx, "acme"))
	for range 2 { // before and after another engine has asked
		must(t, cache.Put(ctx, "acme", before, denying("old"), time.Hour))
		if set, version, err := cache.Get(ctx, "acme"); set != nil || version == before || err != nil {
			t.Errorf("got %+v, %q, %v", set, version, err)
		}
	}
	if ttl := c.TTL(ctx, prefix+"rules:1:acme").Val(); ttl <= 0 {
		t.Errorf("a version with no rules has the TTL %v", ttl)
	}
}

func TestRuleCacheFormat(t *testing.T) {
	t.Parallel()
	c, prefix := testenv.Redis(t)
	f, ctx, key := &fleet{t: t, prefix: prefix}, t.Context(), prefix+"rules:1:acme"
	f.version.Store(1)
	f.wantCurrent(f.start(c))
	if entry, ttl := c.HGetAll(ctx, key).Val(), c.TTL(ctx, key).Val(); len(entry) != 2 || entry["version"] == "" || entry["rules"] != denyingV1 || ttl < 50*time.Minute {
		t.Errorf("got %q for %v", entry, ttl)
	}

	in := f.start(c)
	f.version.Store(2)
	must(t, c.HSet(ctx, key, "rules", "damaged").Err())
	must(t, c.XAdd(ctx, &redis.XAddArgs{Stream: prefix + "rules:changes", Values: []string{"tenant", "acme"}}).Err())
	f.wantNotice(in, "acme")
	f.wantCurrent(in)
}
