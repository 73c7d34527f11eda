package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/testenv"
)

const (
	sharedAccounts = 10_000
	batchKeys      = 1000
)

// transferBetween is three statements.
func transferBetween(from, to int) work {
	return func(exec func(string, int) error) error {
		if err := exec("UPDATE accounts SET balance = balance - 25 WHERE id = $1", from); err != nil {
			return err
		}
		if err := exec("UPDATE accounts SET balance = balance + 25 WHERE id = $1", to); err != nil {
			return err
		}
		return exec("INSERT INTO ledger (account, amount) VALUES ($1, 25)", from)
	}
}

func ownTransfer(m idempotent.Message) work {
	return transferBetween(int(m.Partition), int(m.Partition)+batchKeys)
}

func sharedTransfer(idempotent.Message) work {
	return transferBetween(rand.IntN(sharedAccounts), rand.IntN(sharedAccounts)) //nolint:gosec // They are no secret.
}

func batchTables(env *environment, client string, open func(*environment, testenv.Database) access) []bench.Table {
	table := func(subject string, entries func(access) []bench.Entry) bench.Table {
		title := fmt.Sprintf("Consumer on PostgreSQL, %s: %s; throughput is 1/ratio", client, subject)
		return env.table(title, 3, func() []bench.Entry {
			d := testenv.Postgres(env)
			db := d.Migrated(env)
			createAccounts(db, d.Dialect)
			bench.Must(db.Exec("INSERT INTO accounts SELECT n, 0 FROM generate_series(0, $1::int) n ON CONFLICT DO NOTHING", sharedAccounts))
			bench.Must(db.Exec("ANALYZE accounts"))
			return entries(open(env, d))
		})
	}
	return []bench.Table{
		table("transfers while others fail", func(a access) []bench.Entry {
			return failingEntries(a.store(sqlstore.WithSingleTx()), 3000, func(ctx context.Context, m idempotent.Message) error {
				return a.inStore(ctx, ownTransfer(m))
			})
		}),
		table("batches, each key has its own accounts", func(a access) []bench.Entry {
			return []bench.Entry{
				transfers("no deduplication", passThrough{}, a.bare, ownTransfer, 1),
				transfers("WithBatch(32)", a.store(sqlstore.WithSingleTx()), a.inStore, ownTransfer, 32),
			}
		}),
		table("batches, all keys share 10,000 accounts", func(a access) []bench.Entry {
			return []bench.Entry{
				transfers("no batches", a.store(sqlstore.WithSingleTx()), a.inStore, sharedTransfer, 1),
				transfers("WithBatch(32)", a.store(sqlstore.WithSingleTx()), a.inStore, sharedTransfer, 32),
			}
		}),
	}
}

// transfers uses a new consumer for each round, so that the time includes finding the size of
// batch that works, and the durable claims that follow a start.
func transfers(name string, s idempotent.Store, run func(context.Context, work) error, workOf func(idempotent.Message) work, batch int) bench.Entry {
	return bench.Entry{Name: name, Measure: func() time.Duration {
		c := idempotent.NewConsumer(s, idempotent.MessageID, func(ctx context.Context, m idempotent.Message) error {
			return run(ctx, workOf(m))
		}, idempotent.WithLanes(workers), idempotent.WithBatch(batch))
		return consume(c, 5000, batchKeys)
	}}
}
