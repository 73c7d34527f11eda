package outboxtests

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
)

// dropIndexes undoes the migrations that add indexes to the first release's tables.
func (f *fixture) dropIndexes() {
	for index, table := range map[string]string{"belay_outbox_lane": "belay_outbox", "belay_idempotency_pending": "belay_idempotency"} {
		on := map[sqlstore.Dialect]string{sqlstore.MySQL: " ON " + table}[f.Dialect]
		f.exec("DROP INDEX " + index + on)
	}
	f.exec("DELETE FROM belay_migrations WHERE name LIKE '%index.sql'")
}

func (f *fixture) wantIndexes() {
	f.t.Helper()
	const names = " IN ('belay_outbox_lane', 'belay_idempotency_pending')"
	catalog := map[sqlstore.Dialect]string{
		sqlstore.Postgres: "pg_index WHERE indisvalid AND indexrelid::regclass::text" + names,
		sqlstore.MySQL:    "information_schema.statistics WHERE table_schema = DATABASE() AND seq_in_index = 1 AND index_name" + names,
		sqlstore.SQLite:   "sqlite_master WHERE name" + names,
	}
	equal(f.t, "indexes", f.count(catalog[f.Dialect]), 2)
	equal(f.t, "their migrations", f.count("belay_migrations WHERE name IN ('0004_outbox_lane_index.sql', '0005_pending_keys_index.sql')"), 2)
}

func TestTheRelayWorksBeforeItsIndexIsBuilt(t *testing.T) {
	each(t, dialects, func(t *testing.T, f *fixture) {
		f.dropIndexes()
		var b broker
		var log logBuffer
		var mended atomic.Bool
		o := newOutbox(f.store(), log.option())
		held, healthy := numbered("a", 600, 1), numbered("b", 60, 7)
		f.enqueue(o, slices.Concat(held, healthy)...)
		relay(t, o, func(ctx context.Context, m message) error {
			if m.Key == "a0" && !mended.Load() {
				return errRefused
			}
			return b.publish(ctx, m)
		})
		f.awaitCount("belay_outbox", len(held))
		equal(t, "warnings", log.count("run Migrate"), 1)

		mended.Store(true)
		f.awaitCount("belay_outbox", 0)
		equal(t, "the order", firstsByKey(b.messages()), firstsByKey(slices.Concat(held, healthy)))
	})
}

// An open transaction keeps each build waiting. A build that blocked writes would make the
// writes in this test wait for that transaction too, which ends only after them.
func TestBuildingAnIndexBlocksNoWrite(t *testing.T) {
	each(t, measurable, func(t *testing.T, f *fixture) {
		f.dropIndexes()
		store := f.store()
		o := newOutbox(store)
		commit, _ := f.begin(o, events("a1")...)

		// This one gives up, and on PostgreSQL leaves an invalid index behind.
		impatient, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		if sqlstore.Migrate(impatient, f.Open(t), f.Dialect) == nil {
			t.Fatal("the index was built while a transaction was open")
		}
		if f.Dialect == sqlstore.Postgres {
			f.exec("SELECT pg_cancel_backend(pid) FROM pg_stat_progress_create_index WHERE datname = current_database()")
		}

		var instances sync.WaitGroup
		defer instances.Wait()
		for range 3 {
			db := f.Open(t)
			db.SetMaxOpenConns(1)
			instances.Go(func() {
				if err := sqlstore.Migrate(t.Context(), db, f.Dialect); err != nil {
					t.Error(err)
				}
			})
		}
		for _, m := range numbered("b", 5, 5) {
			time.Sleep(100 * time.Millisecond)
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			_, err := store.Do(ctx, idempotent.Op{Key: m.ID}, func(ctx context.Context) ([]byte, error) { return nil, o.Enqueue(ctx, m) })
			cancel()
			if err != nil {
				t.Errorf("writing during the build: %v", err)
			}
		}
		commit()
		instances.Wait()
		f.wantIndexes()
	})
}

func TestTheJobsAndTheirIndexesFollowASchemaAndAPrefix(t *testing.T) {
	each(t, backends, func(t *testing.T, f *fixture) {
		opts, table := []sqlstore.Option{sqlstore.WithTablePrefix("app_")}, "app_belay_outbox"
		dropIndex := "DROP INDEX app_belay_outbox_lane"
		switch f.Dialect {
		case sqlstore.Postgres:
			opts, table = append(opts, sqlstore.WithSchema("jobs")), "jobs."+table
			dropIndex = "DROP INDEX jobs.app_belay_outbox_lane"
		case sqlstore.MySQL:
			dropIndex += " ON " + table
		}
		store := f.store(opts...)
		must(t, store.Migrate(t.Context()))
		f.exec(dropIndex)
		f.exec("DELETE FROM " + table[:len(table)-len("outbox")] + "migrations WHERE name LIKE '%index.sql'")
		must(t, store.Migrate(t.Context()))

		var b broker
		var log logBuffer
		letters := sqlstore.NewDeadLetters(store, nil)
		o := newOutbox(store, log.option(), sqlstore.WithRelayDeadLetter(2, letters.Add))
		f.enqueue(o, events("a1", "a2")...)
		relay(t, o, func(ctx context.Context, m message) error {
			if m.ID == "a1" {
				return errRefused
			}
			return b.publish(ctx, m)
		})
		f.awaitCount(table, 0)
		equal(t, "published", b.ids(), []string{"a2"})
		equal(t, "warnings of a missing index", log.count("run Migrate"), 0)
		must(t, letters.Drop(t.Context(), 1))
	})
}
