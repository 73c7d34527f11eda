// Package driver is what sqlstore needs from a connection pool. It is only for the authors of
// adapters like pgxstore, which bring a pool that is not a [sql.DB]. Programs have no use for it.
//
// An adapter implements [Pool], and gives it to sqlstore.NewWithDriver. That is enough to run
// effects. The store finds each further ability by a type assertion:
//
//   - A pool that is also a [Connector] can migrate, renews leases while the pool is full, and has
//     its stuck transactions ended.
//   - A [Conn] that is also a [Pipeliner] saves round trips.
//   - A pool that is also a [Listener] wakes the relay of another process.
//
// [Joined] goes the other way: the store implements it, so that an adapter can offer its own Join.
//
// A driver only translates. It runs the queries as they are, does not retry, and
// returns the database's errors so that they can be unwrapped.
package driver

import (
	"context"
	"database/sql"
)

// Executor runs statements. Arguments and scanned values are strings, byte slices,
// booleans and integers; an argument can also be nil or a [sql.NullInt64].
type Executor interface {
	// Exec returns the number of rows that the statement affected.
	Exec(ctx context.Context, query string, args ...any) (int64, error)
	// Query calls each for every row, and stops at its first error.
	Query(ctx context.Context, each func(Row) error, query string, args ...any) error
}

// Row is one row of a result.
type Row interface {
	// Scan copies the columns into dest.
	Scan(dest ...any) error
}

// Pool commits each statement by itself. It is safe for concurrent use.
type Pool interface {
	Executor
	// Begin starts a transaction, which outlives ctx.
	Begin(ctx context.Context, level sql.IsolationLevel) (Tx, error)
	// MaxConns returns the pool's limit, or 0 if it has none.
	MaxConns() int
}

// Tx is a transaction. Commit and Rollback give up its connection, even when they
// fail. After either, by whoever called it, every method returns [sql.ErrTxDone].
type Tx interface {
	Executor
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}
