package sqldb

import (
	"context"
	"errors"
	"fmt"

	"github.com/belay/belay/core/internal/sqlerr"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Exec runs a statement that is safe to repeat as one step, and commits it.
func (db *DB) Exec(ctx context.Context, query string, args ...any) (affected int64, err error) {
	err = db.Step(ctx, FewTries, func(ctx context.Context) error {
		affected, err = db.Autocommit().Exec(ctx, db.Bind(query), args...)
		return err
	})
	return affected, err
}

// InsertIfNew is [DB.Exec] for an INSERT that may find its key taken.
func (db *DB) InsertIfNew(ctx context.Context, query string, args ...any) (inserted bool, err error) {
	query = db.Bind(query + db.Dialect.IfNew())
	err = db.Step(ctx, FewTries, func(ctx context.Context) error {
		affected, err := db.Autocommit().Exec(ctx, query, args...)
		inserted = affected > 0
		if sqlerr.Is(db.Classified(err), sqlerr.UniqueViolation) {
			return nil
		}
		return err
	})
	return inserted, err
}

// MaxBatchBytes is how much of a batch of rows is read into memory.
const MaxBatchBytes = 16 << 20

// Select is [ReadBatch] on the pool, as one step. It takes portable SQL.
func Select[T any](ctx context.Context, db *DB, scan func(driver.Row, *T) (size int, err error), query string, args ...any) (batch []T, err error) {
	err = db.Step(ctx, FewTries, func(ctx context.Context) (err error) {
		batch, err = ReadBatch(ctx, db.Pool, scan, db.Bind(query), args...)
		return err
	})
	return batch, err
}

// ReadBatch returns a query's rows, or as many of the first as fill [MaxBatchBytes].
func ReadBatch[T any](ctx context.Context, x driver.Executor, scan func(driver.Row, *T) (size int, err error), query string, args ...any) ([]T, error) {
	var batch []T
	total := 0
	err := x.Query(ctx, func(r driver.Row) error {
		if total >= MaxBatchBytes {
			return nil
		}
		var item T
		size, err := scan(r, &item)
		batch = append(batch, item)
		total += size
		return err
	}, query, args...)
	if err != nil {
		return nil, err
	}
	return batch, nil
}

// Diagnose wraps err in [idempotent.ErrUnavailable] if the database is busy, read-only or
// full, or does not answer. It does not wrap an error that waiting would not mend, such as a
// missing table.
func (db *DB) Diagnose(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if sqlerr.Is(err, sqlerr.Retryable|sqlerr.Passing) || errors.Is(err, context.DeadlineExceeded) || db.ping(ctx) != nil {
		return Unavailable(err)
	}
	return fmt.Errorf("sqlstore: %w", err)
}

func (db *DB) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, db.Timeout)
	defer cancel()
	if p, ok := db.Pool.(*Pool); ok {
		return p.DB.PingContext(ctx) // Its own methods prepare statements, which need the tables.
	}
	_, err := db.Pool.Exec(ctx, "SELECT 1")
	return err
}

// WithConn runs use on one connection of the pool. If use fails, the connection is closed,
// which rolls back and unlocks whatever use left open, even when ctx has ended.
func (db *DB) WithConn(ctx context.Context, use func(driver.Executor) error) error {
	if db.connector == nil {
		return errors.New("the pool does not implement driver.Connector")
	}
	conn, err := db.connector.Conn(ctx)
	if err != nil {
		return err
	}
	if err := use(conn); err != nil {
		conn.Discard()
		return err
	}
	conn.Release()
	return nil
}

// HasRow reports whether a bound query returns any row.
func HasRow(ctx context.Context, x driver.Executor, query driver.Statement) (found bool, err error) {
	err = x.Query(ctx, func(driver.Row) error {
		found = true
		return nil
	}, query.Query, query.Args...)
	return found, err
}
