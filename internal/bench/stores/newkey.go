package main

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/contrib/pgxstore"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/testenv"
)

const workers = 8

// A workload is a transaction's statements. Each takes one account's number.
type workload struct {
	name       string
	statements []string
}

var workloads = []workload{
	{"a transfer", []string{
		"UPDATE accounts SET balance = balance - 25 WHERE id = ?",
		"UPDATE accounts SET balance = balance + 25 WHERE id = ? + 100",
		"INSERT INTO ledger (account, amount) VALUES (?, 25)",
	}},
	{"one INSERT", []string{"INSERT INTO ledger (account, amount) VALUES (?, 25)"}},
}

// work is a workload for one account, given a way to run a statement.
type work func(exec func(query string, account int) error) error

func workOn(account int, statements []string) work {
	return func(exec func(string, int) error) error {
		for _, statement := range statements {
			if err := exec(statement, account); err != nil {
				return err
			}
		}
		return nil
	}
}

// access is one client library's way to do work, with a store and without.
type access struct {
	store   func(...sqlstore.Option) *sqlstore.Store
	inStore func(context.Context, work) error
	bare    func(context.Context, work) error
}

func newKeys(env *environment) (tables []bench.Table) {
	for _, target := range []struct {
		name   string
		create func(testenv.T) testenv.Database
		open   func(*environment, testenv.Database) access
	}{
		{"PostgreSQL, database/sql", testenv.Postgres, throughSQL},
		{"PostgreSQL, pgxpool", testenv.Postgres, throughPgx},
		{"MariaDB", testenv.MySQL, throughSQL},
		{"SQLite", testenv.SQLite, throughSQL},
	} {
		for _, w := range workloads {
			title := fmt.Sprintf("New keys on %s: %s, %d callers; throughput is 1/ratio", target.name, w.name, workers)
			tables = append(tables, env.table(title, 21, func() []bench.Entry {
				d := target.create(env)
				createAccounts(d.Migrated(env), d.Dialect)
				ctx, cancel := context.WithCancel(context.Background()) // As a request's is, which drivers pay for.
				env.Cleanup(cancel)
				return newKeyEntries(ctx, target.open(env, d), w.in(d.Dialect))
			}))
		}
	}
	return tables
}

func (w workload) in(d sqlstore.Dialect) []string {
	if d != sqlstore.Postgres {
		return w.statements
	}
	return strings.Split(strings.ReplaceAll(strings.Join(w.statements, ";"), "?", "$1"), ";")
}

func createAccounts(db *sql.DB, d sqlstore.Dialect) {
	id := map[sqlstore.Dialect]string{sqlstore.Postgres: "bigserial", sqlstore.MySQL: "BIGINT AUTO_INCREMENT", sqlstore.SQLite: "INTEGER"}[d]
	bench.Must(db.Exec("CREATE TABLE ledger (id " + id + " PRIMARY KEY, account INTEGER NOT NULL, amount BIGINT NOT NULL)"))
	bench.Must(db.Exec("CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance BIGINT NOT NULL)"))
	for w := range workers {
		bench.Must(db.Exec(fmt.Sprintf("INSERT INTO accounts VALUES (%d, 0), (%d, 0)", w, w+100)))
	}
}

func newKeyEntries(ctx context.Context, a access, statements []string) []bench.Entry {
	const calls = 160
	measure := func(call func(work) error) func() time.Duration {
		return func() time.Duration {
			start := time.Now()
			share(workers, calls, func(account, _ int) { // No caller waits for another's rows.
				bench.Check(call(workOn(account, statements)))
			})
			return time.Since(start) / calls
		}
	}
	through := func(s *sqlstore.Store, value []byte) func() time.Duration {
		return measure(func(w work) error {
			_, err := s.Do(ctx, newOp(), func(ctx context.Context) ([]byte, error) { return value, a.inStore(ctx, w) })
			return err
		})
	}
	return []bench.Entry{
		{Name: "bare transaction", Measure: measure(func(w work) error { return a.bare(ctx, w) })},
		{Name: "claim first", Measure: through(a.store(), response)},
		{Name: "WithSingleTx", Measure: through(a.store(sqlstore.WithSingleTx()), response)},
	}
}

func throughSQL(env *environment, d testenv.Database) access {
	db := d.Open(env)
	db.SetMaxOpenConns(2 * workers)
	db.SetMaxIdleConns(2 * workers)
	if d.Dialect == sqlstore.SQLite {
		db.SetMaxOpenConns(1) // The bare transaction is at its best when it does not poll for the lock.
	}
	run := func(ctx context.Context, tx *sql.Tx, w work) error {
		return w(func(query string, account int) error {
			_, err := tx.ExecContext(ctx, query, account)
			return err
		})
	}
	return access{
		store:   func(opts ...sqlstore.Option) *sqlstore.Store { return sqlstore.New(db, d.Dialect, opts...) },
		inStore: func(ctx context.Context, w work) error { return run(ctx, bench.Must(sqlstore.Tx(ctx)), w) },
		bare: func(ctx context.Context, w work) error {
			tx := bench.Must(db.BeginTx(ctx, nil))
			bench.Check(run(ctx, tx, w))
			return tx.Commit()
		},
	}
}

func throughPgx(env *environment, d testenv.Database) access {
	config := bench.Must(pgxpool.ParseConfig(d.DSN))
	config.MaxConns = 2 * workers
	pool := bench.Must(pgxpool.NewWithConfig(context.Background(), config))
	env.Cleanup(pool.Close)
	run := func(ctx context.Context, tx pgx.Tx, w work) error {
		return w(func(query string, account int) error {
			_, err := tx.Exec(ctx, query, account)
			return err
		})
	}
	return access{
		store:   func(opts ...sqlstore.Option) *sqlstore.Store { return pgxstore.New(pool, opts...) },
		inStore: func(ctx context.Context, w work) error { return run(ctx, bench.Must(pgxstore.Tx(ctx)), w) },
		bare: func(ctx context.Context, w work) error {
			return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error { return run(ctx, tx, w) })
		},
	}
}
