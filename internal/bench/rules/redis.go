package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/internal/bench"
)

const calls = 4000

func redisTables() []bench.Table {
	limiters := func(goroutines int, title string, limit int) bench.Table {
		title = fmt.Sprintf("Redis, %d at once, %s", goroutines, title)
		return bench.Table{Title: title, Rounds: 21, Entries: func() []bench.Entry {
			const day = 24 * time.Hour
			return []bench.Entry{
				crowd("redis_rate", goroutines, limit, peerLimiter(redis_rate.Limit{Rate: limit, Burst: limit, Period: day})),
				crowd("Belay, smooth", goroutines, limit, belayLimiter(ratelimit.Smooth(int64(limit), day, int64(limit)))),
				crowd("Belay, window", goroutines, limit, belayLimiter(ratelimit.Window(int64(limit), day))),
			}
		}}
	}
	return []bench.Table{
		limiters(200, "all admitted", calls),
		limiters(200, "a tenth admitted", calls/10),
		limiters(16, "all admitted", calls),
		limiters(1, "all admitted", calls),
		{Title: "Redis, from Invalidate to another engine", Rounds: 25, Entries: func() []bench.Entry { return []bench.Entry{changeEntry()} }},
	}
}

func newClient() *redis.Client {
	return redis.NewClient(&redis.Options{Addr: cmp.Or(os.Getenv("BELAY_TEST_REDIS"), "127.0.0.1:6379")})
}

// limiter counts under one key.
type limiter struct {
	allow func() bool
	reset func() error
}

func peerLimiter(limit redis_rate.Limit) func(name string) limiter {
	return func(name string) limiter {
		ctx, l := context.Background(), redis_rate.NewLimiter(newClient())
		return limiter{
			allow: func() bool { return bench.Must(l.Allow(ctx, name, limit)).Allowed > 0 },
			reset: func() error { return l.Reset(ctx, name) },
		}
	}
}

func belayLimiter(limit ratelimit.Limit) func(name string) limiter {
	return func(name string) limiter {
		ctx, key := context.Background(), ratelimit.Key{Tenant: "acme", Name: "ann"}
		l := bench.Must(ratelimit.New(name, limit, ratelimit.WithStore(redisstore.NewCounters(newClient()), ratelimit.FailClosed)))
		return limiter{
			allow: func() bool { return l.Charge(ctx, key, 1).Decision().Allowed },
			reset: func() error { return l.Reset(ctx, key) },
		}
	}
}

// crowd measures the time for one request, with the goroutines divided between two
// limiters. It ends the program unless exactly the limit is admitted.
func crowd(title string, goroutines, limit int, newLimiter func(name string) limiter) bench.Entry {
	name := "bench-" + rand.Text()
	pair := [2]limiter{newLimiter(name), newLimiter(name)}
	return bench.Entry{Name: title, Measure: func() time.Duration {
		var admitted atomic.Int64
		var callers sync.WaitGroup
		began := time.Now()
		for i := range goroutines {
			callers.Go(func() {
				for range calls / goroutines {
					if pair[i%2].allow() {
						admitted.Add(1)
					}
				}
			})
		}
		callers.Wait()
		took := time.Since(began)
		bench.Check(pair[0].reset())
		if admitted.Load() != int64(limit) {
			log.Panicf("%s admitted %d, and the limit is %d", title, admitted.Load(), limit)
		}
		return took / calls
	}}
}

// changeEntry makes each change just after the last was seen, and so as long before the
// next poll as a change can be.
func changeEntry() bench.Entry {
	ctx, prefix := context.Background(), "bench-"+rand.Text()+":"
	var version atomic.Int64
	store := rules.StoreFunc(func(context.Context, string) (rules.RuleSet, error) {
		return rules.RuleSet{Deny: []rules.Rule{{ID: fmt.Sprint(version.Load()), Accounts: []string{"eve"}}}}, nil
	})
	admin := newClient()
	engine := func() *rules.Engine {
		return rules.NewEngine(store, rules.WithCache(redisstore.NewRuleCache(newClient(), redisstore.WithPrefix(prefix))))
	}
	writer, reader := engine(), engine()
	wait := func() {
		for reader.Check(ctx, rules.Request{Account: "eve"}).RuleID != fmt.Sprint(version.Load()) {
			time.Sleep(time.Millisecond)
		}
	}
	return bench.Entry{Name: "worst case", Measure: func() time.Duration {
		wait()
		version.Add(1)
		began := time.Now()
		bench.Check(writer.Invalidate(ctx, ""))
		wait()
		took := time.Since(began)
		bench.Check(admin.Expire(ctx, prefix+"rules:changes", time.Minute).Err())
		return took
	}}
}
