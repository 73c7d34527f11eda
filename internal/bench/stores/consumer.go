package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/testenv"
)

func consumers(env *environment) []bench.Table {
	tables := []bench.Table{
		{Title: "Consumer, a handler that waits 1 ms, 100 keys", Rounds: 11, Entries: func() []bench.Entry { return []bench.Entry{lanes(16), lanes(1)} }},
		{Title: "Consumer, most live heap under a backlog; the figures are bytes", Rounds: 3, Entries: func() []bench.Entry { return []bench.Entry{backlog(20_000), backlog(200_000)} }},
		{Title: "Consumer while others fail, a handler that waits 1 ms; throughput is 1/ratio", Rounds: 3, Entries: func() []bench.Entry {
			return failingEntries(idempotent.NewMemoryStore(), 8000, waitAMillisecond)
		}},
		{Title: "Consumer while others fail, a handler that does nothing; throughput is 1/ratio", Rounds: 11, Entries: func() []bench.Entry {
			return failingEntries(idempotent.NewMemoryStore(), 20_000, doNothing)
		}},
	}
	for _, client := range []struct {
		name string
		open func(*environment, testenv.Database) access
	}{{"database/sql", throughSQL}, {"pgxpool", throughPgx}} {
		tables = append(tables, batchTables(env, client.name, client.open)...)
		for _, w := range workloads {
			title := fmt.Sprintf("Consumer on PostgreSQL, %s: %s, %d lanes; throughput is 1/ratio", client.name, w.name, workers)
			tables = append(tables, env.table(title, 5, func() []bench.Entry {
				d := testenv.Postgres(env)
				createAccounts(d.Migrated(env), d.Dialect)
				return bookingEntries(client.open(env, d), w.in(d.Dialect))
			}))
		}
	}
	return tables
}

// passThrough is a store that deduplicates nothing, and keeps nothing.
type passThrough struct{}

func (passThrough) Do(ctx context.Context, _ idempotent.Op, effect func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	value, err := effect(ctx)
	return idempotent.Result{Value: value}, err
}

// newMessages sends n new messages. Their Partition is their key's number.
func newMessages(ctx context.Context, n, keys int) <-chan idempotent.Message {
	deliveries := make(chan idempotent.Message)
	go func() {
		defer close(deliveries)
		for i := range n {
			key := int32(i % keys)
			m := idempotent.Message{ID: strconv.FormatInt(serial.Add(1), 10), Key: fmt.Sprint(key), Partition: key, Value: make([]byte, 1024)}
			select {
			case deliveries <- m:
			case <-ctx.Done():
				return
			}
		}
	}()
	return deliveries
}

// consume returns the time for each of n new messages.
func consume(c *idempotent.Consumer, n, keys int) time.Duration {
	ctx, start := context.Background(), time.Now()
	bench.Check(c.Run(ctx, newMessages(ctx, n, keys), func(_ idempotent.Message, err error) { bench.Check(err) }))
	return time.Since(start) / time.Duration(n)
}

func lanes(n int) bench.Entry {
	c := idempotent.NewConsumer(idempotent.NewMemoryStore(), idempotent.MessageID, waitAMillisecond, idempotent.WithLanes(n))
	return bench.Entry{Name: fmt.Sprint("lanes: ", n), Measure: func() time.Duration { return consume(c, 200*n, 100) }}
}

// failingEntries compares a run in which nothing fails with one in which a tenth of the keys
// fail at every attempt, with the default retries. Each lasts until the last healthy message has
// taken effect.
func failingEntries(s idempotent.Store, messages int, work func(context.Context, idempotent.Message) error) []bench.Entry {
	entry := func(percent int) bench.Entry {
		healthy := int64(messages * (100 - percent) / 100)
		return bench.Entry{Name: fmt.Sprint(percent, "% fail"), Measure: func() time.Duration {
			ctx, stop := context.WithCancel(context.Background())
			defer stop()
			var applied atomic.Int64
			var took time.Duration
			start := time.Now()
			c := idempotent.NewConsumer(s, idempotent.MessageID, func(ctx context.Context, m idempotent.Message) error {
				bench.Check(work(ctx, m))
				if int(m.Partition)%100 < percent {
					return errDeclined
				}
				return nil
			}, idempotent.WithLogger(slog.New(slog.DiscardHandler)),
				idempotent.WithDeadLetter(func(context.Context, idempotent.Message, error) error { return nil }),
				idempotent.WithMessageHook(func(_ context.Context, e idempotent.MessageEvent) {
					if e.Step == idempotent.MessageApplied && applied.Add(1) == healthy {
						took = time.Since(start)
						stop()
					}
				}))
			_ = c.Run(ctx, newMessages(ctx, messages, batchKeys), func(idempotent.Message, error) {}) // It is stopped.
			return took / time.Duration(healthy)
		}}
	}
	return []bench.Entry{entry(0), entry(10)}
}

var errDeclined = errors.New("declined")

func doNothing(context.Context, idempotent.Message) error { return nil }

func waitAMillisecond(context.Context, idempotent.Message) error {
	time.Sleep(time.Millisecond)
	return nil
}

// backlog has a source that is always faster than the handler, and a new key for each message.
func backlog(n int) bench.Entry {
	return bench.Entry{Name: fmt.Sprint(n, " messages"), Measure: func() time.Duration {
		var most time.Duration
		c := idempotent.NewConsumer(passThrough{}, idempotent.MessageID, func(_ context.Context, m idempotent.Message) error {
			if int(m.Partition)%(n/10) == n/20 {
				time.Sleep(20 * time.Millisecond) // The queue fills.
				var stats runtime.MemStats
				runtime.GC()
				runtime.ReadMemStats(&stats)
				most = max(most, time.Duration(stats.HeapAlloc))
			}
			return nil
		}, idempotent.WithLanes(1), idempotent.WithQueue(256))
		consume(c, n, n)
		return most
	}}
}

func bookingEntries(a access, statements []string) []bench.Entry {
	through := func(name string, s idempotent.Store, run func(context.Context, work) error) bench.Entry {
		c := idempotent.NewConsumer(s, idempotent.MessageID, func(ctx context.Context, m idempotent.Message) error {
			return run(ctx, workOn(int(m.Partition), statements))
		}, idempotent.WithLanes(workers))
		return bench.Entry{Name: name, Measure: func() time.Duration { return consume(c, 2000, workers) }}
	}
	return []bench.Entry{
		through("no deduplication", passThrough{}, a.bare),
		through("WithSingleTx", a.store(sqlstore.WithSingleTx()), a.inStore),
	}
}
