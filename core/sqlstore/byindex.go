package sqlstore

import (
	"context"
	"database/sql"
	"math/bits"
	"strings"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// The outbox and the dead letters are nearly empty most of the time, and huge when something
// has gone wrong. A planner that chose a scan for the empty table would keep that plan just
// when it hurts. So their statements are held to their indexes: by [byIndex] on PostgreSQL,
// and by an [indexHint] elsewhere.

// planByIndex are the settings that a transaction of [byIndex] begins with. Where there are
// none, it needs no transaction.
var planByIndex = dialect.Variants[string]{
	Postgres: "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true), " +
		"set_config('enable_sort', 'off', true), set_config('jit', 'off', true)",
}

// byIndex runs try as one step. If try runs no statement, neither does byIndex.
func byIndex(ctx context.Context, db *sqldb.DB, try func(context.Context, driver.Executor) error) error {
	settings := planByIndex.For(db.Dialect)
	return db.Step(ctx, sqldb.FewTries, func(ctx context.Context) error {
		if settings == "" {
			return try(ctx, db.Autocommit())
		}
		x := &lazyTx{pool: db.Pool, first: settings}
		err := try(ctx, x)
		if err == nil {
			return x.commit(ctx)
		}
		if x.tx != nil {
			_ = x.tx.Rollback(ctx) // If this fails, so has the connection.
		}
		return err
	})
}

// lazyTx is a transaction that begins, with the statement first, when it is needed.
type lazyTx struct {
	pool  driver.Pool
	first string
	tx    driver.Tx
}

func (x *lazyTx) begin(ctx context.Context) error {
	if x.tx != nil {
		return nil
	}
	tx, err := x.pool.Begin(ctx, sql.LevelReadCommitted)
	if err != nil {
		return err
	}
	x.tx = tx
	_, err = tx.Exec(ctx, x.first)
	return err
}

// commit ends the transaction, if it has begun. A further statement begins another.
func (x *lazyTx) commit(ctx context.Context) error {
	tx := x.tx
	if tx == nil {
		return nil
	}
	x.tx = nil
	return tx.Commit(ctx)
}

func (x *lazyTx) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	if err := x.begin(ctx); err != nil {
		return 0, err
	}
	return x.tx.Exec(ctx, query, args...)
}

func (x *lazyTx) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	if err := x.begin(ctx); err != nil {
		return err
	}
	return x.tx.Query(ctx, each, query, args...)
}

// indexHint returns what follows a table's name to make a statement use an index.
func indexHint(d dialect.Dialect, index string) string {
	hints := dialect.Variants[string]{MySQL: " FORCE INDEX (" + index + ")", SQLite: " INDEXED BY " + index}
	return hints.For(d)
}

// primaryHint is [indexHint] for the primary key.
var primaryHint = dialect.Variants[string]{MySQL: " FORCE INDEX (PRIMARY)", SQLite: " NOT INDEXED"}

// maxList is the longest list of parameters in one statement. Old SQLite takes 999 in all.
const maxList = 512

// paddedLength returns the length to which a list of n items is padded. With a power of two,
// a driver has few statements to prepare and cache.
func paddedLength(n int) int { return 1 << bits.Len(uint(n-1)) }

// padded returns items as arguments, with the last one repeated up to the [paddedLength].
func padded[T any](items []T) []any {
	args := make([]any, paddedLength(len(items)))
	for i := range args {
		args[i] = items[min(i, len(items)-1)]
	}
	return args
}

// placeholders returns a list of n parameters.
func placeholders(n int) string { return "(?" + strings.Repeat(", ?", n-1) + ")" }

// exists reports whether there is any row in from, which is a table and a WHERE clause.
func exists(ctx context.Context, db *sqldb.DB, from string, args ...any) (bool, error) {
	ignore := func(driver.Row, *struct{}) (int, error) { return 0, nil }
	found, err := sqldb.Select(ctx, db, ignore, "SELECT 1 FROM "+from+" LIMIT 1", args...)
	return len(found) > 0, err
}
