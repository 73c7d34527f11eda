package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/belay/belay/contrib/redisstore"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/testenv"
)

func respond(context.Context) ([]byte, error) { return response, nil }

func do(s idempotent.Store, op idempotent.Op, wantReplay bool) {
	if res := bench.Must(s.Do(context.Background(), op, respond)); res.Replayed != wantReplay {
		log.Panicf("%s: Replayed is %t", op.Key, res.Replayed)
	}
}

func roundTrips(env *environment) bench.Table {
	return env.table("Redis, one caller", 101, func() []bench.Entry {
		client, prefix := testenv.Redis(env)
		s, old := redisstore.New(client, redisstore.WithPrefix(prefix)), newOp()
		do(s, old, false)
		entries := []bench.Entry{
			{Name: "PING", Run: func() { bench.Check(client.Ping(context.Background()).Err()) }},
			{Name: "replay", Run: func() { do(s, old, true) }},
			{Name: "new key", Run: func() { do(s, newOp(), false) }},
		}
		// Each round trip takes a connection from the pool once.
		trips := func() uint32 { return client.PoolStats().Hits + client.PoolStats().Misses }
		for i, e := range entries {
			before := trips()
			for range 100 {
				e.Run()
			}
			entries[i].Name += fmt.Sprintf(" (round trips: %g)", float64(trips()-before)/100)
		}
		return entries
	})
}

// replayStorm has clients retry finished requests as fast as they are answered. Each
// round has keys of its own, which reach the caches only by the traffic measured and
// by the first requests, so the tiers' misses count.
func replayStorm(env *environment) bench.Table {
	const clients, keys, calls = 32, 20, 10000
	title := fmt.Sprintf("Replay storm on PostgreSQL, p99: %d clients, %d replays of %d keys", clients, calls, keys)
	return env.table(title, 5, func() []bench.Entry {
		client, prefix := testenv.Redis(env)
		authority := sqlstore.New(testenv.Postgres(env).Migrated(env), sqlstore.Postgres)
		front := idempotent.WithFront(redisstore.New(client, redisstore.WithPrefix(prefix)))
		storm := func(s idempotent.Store) func() time.Duration {
			return func() time.Duration {
				ops, took := make([]idempotent.Op, keys), make([]time.Duration, calls)
				for i := range ops {
					ops[i] = newOp()
					do(s, ops[i], false)
				}
				share(clients, calls, func(_, i int) {
					op, start := ops[rand.N(keys)], time.Now() //nolint:gosec // Load.
					do(s, op, true)
					took[i] = time.Since(start)
				})
				slices.Sort(took)
				return took[calls*99/100]
			}
		}
		return []bench.Entry{
			{Name: "local cache, Redis and SQL", Measure: storm(idempotent.NewTiered(authority, front, idempotent.WithLocalCache(64<<20)))},
			{Name: "Redis and SQL", Measure: storm(idempotent.NewTiered(authority, front))},
			{Name: "SQL alone", Measure: storm(authority)},
		}
	})
}
