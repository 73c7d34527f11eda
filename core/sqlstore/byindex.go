package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"math/bits"

	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// The outbox and the dead letters are nearly empty most of the time, and huge when something
// has gone wrong. A planner that chose a scan for the empty table would keep that plan just
// when it hurts. So their statements are held to their indexes: by [byIndex] on PostgreSQL,
// and by an [indexHint] elsewhere.

// byIndex runs try as one step. If try runs no statement, neither does byIndex.
func byIndex(ctx context.Context, db *sqldb.DB, try func(context.Context, driver.Executor) error) error {
	settings := db.SQL.PlanByIndex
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
func indexHint(db *sqldb.DB, index string) string {
	if db.SQL.IndexHint == "" {
		return ""
	}
	return fmt.Sprintf(db.SQL.IndexHint, index)
}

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

// exists reports whether there is any row in from, which is a table and a WHERE clause.
func exists(ctx context.Context, db *sqldb.DB, from string, args ...any) (bool, error) {
	ignore := func(driver.Row, *struct{}) (int, error) { return 0, nil }
	found, err := sqldb.Select(ctx, db, ignore, "SELECT 1 FROM "+from+" LIMIT 1", args...)
	return len(found) > 0, err
}
