// Package sqldb is the database as each of sqlstore's jobs uses it: a pool, a dialect and
// the names of the tables, with time limits and retries around every statement.
//
// The methods of [DB] take portable SQL, as [dialect.Binder.Bind] describes it. A
// [driver.Executor], such as DB.Pool, takes SQL that has been through [DB.Bind].
package sqldb

import (
	"database/sql"
	"fmt"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Config is what the options of a store say about its database.
type Config struct {
	Names dialect.Names
	// Lease is how long an instance may be silent before it is taken for dead.
	Lease time.Duration
	// Timeout limits each step, with its retries.
	Timeout time.Duration
	// Isolation is the level of an effect's transaction.
	Isolation sql.IsolationLevel
	// SingleTx means that a key is claimed in its effect's transaction.
	SingleTx bool
}

// DB is one pool of connections to a database. It is safe for concurrent use.
type DB struct {
	Config
	Pool    driver.Pool
	Dialect dialect.Dialect
	Traits  dialect.Traits

	binder *dialect.Binder
	turns  turns
}

// New returns the database behind pool. It does not connect.
func New(pool driver.Pool, d dialect.Dialect, c Config) *DB {
	db := &DB{Config: c, Pool: pool, Dialect: d, Traits: d.Traits(), binder: &dialect.Binder{Dialect: d, Names: c.Names}}
	if db.Traits.SingleWriter {
		db.Isolation = sql.LevelDefault // One writer at a time is serializable.
	}
	return db
}

// Bind is [dialect.Binder.Bind] for this database. It is cheap, so call it at each use.
func (db *DB) Bind(query string) string { return db.binder.Bind(query) }

// Rename is [dialect.Binder.Rename] for this database.
func (db *DB) Rename(script string) string { return db.binder.Rename(script) }

// Prepare names the statements that run for every key, in case the database gains from
// having them prepared. It must be called before the first statement runs.
func (db *DB) Prepare(queries ...string) {
	if pool, ok := db.Pool.(*Pool); ok && db.Traits.Prepare {
		for _, query := range queries {
			pool.hot = append(pool.hot, db.Bind(query))
		}
	}
}

// Unavailable wraps cause in [idempotent.ErrUnavailable].
func Unavailable(cause error) error {
	return fmt.Errorf("%w: %w", idempotent.ErrUnavailable, cause)
}

// Millis rounds d up, with a millisecond to spare for the rounding of the database's
// clock, so that nothing ends before it was promised to.
func Millis(d time.Duration) int64 { return d.Milliseconds() + 2 }
