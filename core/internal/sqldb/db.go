// Package sqldb is the database as each of sqlstore's jobs uses it: a pool, a dialect and
// the names of the tables, with time limits and retries around every statement.
//
// The methods of [DB] take portable SQL, as [dialect.Binder.Bind] describes it. A
// [driver.Executor], such as DB.Pool, takes SQL that has been through [DB.Bind].
//
// [Tx] is an effect's transaction. Each of these files keeps one promise about it:
//
//   - turns.go: it waits a bounded time to begin. A turn is the right to have one transaction open.
//   - tx_commit.go and tx_rollback.go: it is known to be whole when it commits, and to have left
//     nothing when it is rolled back. [dialect.Mark] says how.
//   - tx_limit.go and sweep.go: it ends when its effect or its instance is stuck.
//   - standby.go: its commit has reached the synchronous standby.
//   - bypass.go and onlyconn.go: claims, renewals and the effect's own queries get a connection,
//     however small or busy the pool is.
package sqldb

import (
	"database/sql"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqlerr"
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
	// SQLState, unless it is nil, returns the SQLSTATE of a driver's error, or "".
	SQLState func(error) string
	// StatementSavepoints and MaxResultSize are for joined statements. Zero means the default.
	StatementSavepoints bool
	MaxResultSize       int64
}

// DB is one pool of connections to a database. It is safe for concurrent use.
type DB struct {
	Config
	Pool    driver.Pool
	Dialect dialect.Dialect
	Traits  dialect.Traits
	SQL     dialect.Snippets

	// Callers counts the operations that are under way, each of which may want a connection.
	Callers atomic.Int64

	binder    *dialect.Binder
	connector driver.Connector // nil if Pool is not one
	places    sync.Map         // from a table's ID to its *place

	sizeOnce sync.Once
	size     int // the pool's limit, or 0
	turns    turns
	deferred deferredRenewals

	urgent, renewals bypass
	open             openTransactions
	sweeper          sweeper
	standby          standby
}

// New returns the database behind pool. It does not connect.
func New(pool driver.Pool, d dialect.Dialect, c Config) *DB {
	db := &DB{Config: c, Pool: pool, Dialect: d, Traits: d.Traits(), SQL: d.Snippets(c.Names), binder: &dialect.Binder{Dialect: d, Names: c.Names}}
	db.connector, _ = pool.(driver.Connector)
	db.urgent.init(db)
	db.renewals.init(db)
	db.standby.probing = make(chan struct{}, 1)
	if db.Traits.SingleWriter {
		db.Isolation = sql.LevelDefault // One writer at a time is serializable.
	}
	return db
}

// poolSize reads the pool's limit at first use, since programs often set it after New.
func (db *DB) poolSize() int {
	db.sizeOnce.Do(func() { db.size = max(db.Pool.MaxConns(), 0) })
	return db.size
}

// Classified returns err with the SQLSTATE that [Config].SQLState finds in it, if any.
func (db *DB) Classified(err error) error {
	if err == nil || db.SQLState == nil {
		return err
	}
	if state := db.SQLState(err); state != "" {
		return sqlerr.WithState(err, state)
	}
	return err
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
