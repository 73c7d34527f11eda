package sqlstore

import (
	"database/sql"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqldb"
)

// Option configures a [Store]. [New] panics on a bad one, and [Open] returns an error.
type Option func(*config)

type config struct {
	*sqldb.Config
	err error // what is wrong with the options
}

func newConfig(d dialect.Dialect, opts []Option) (sqldb.Config, error) {
	c := config{Config: &sqldb.Config{Lease: 30 * time.Second, Timeout: 10 * time.Second}}
	for _, opt := range opts {
		opt(&c)
	}
	if c.Names.Schema != "" && !d.Traits().Schemas {
		c.refuse("WithSchema: %s has no schemas; use WithTablePrefix", d.Name())
	}
	return *c.Config, c.err
}

func (c *config) refuse(format string, args ...any) {
	c.err = errors.Join(c.err, fmt.Errorf("sqlstore: "+format, args...))
}

// WithLease sets how long a key stays held after its holder has died: from 10 ms to
// 24 hours, and 30 seconds by default. A live holder renews it, so it does not limit
// how long an effect can take. A transaction has a lease of the same length, after which
// another instance ends it to free its locks.
func WithLease(d time.Duration) Option {
	return func(c *config) {
		if d < 10*time.Millisecond || d > 24*time.Hour {
			c.refuse("WithLease: %v is not between 10 ms and 24 hours", d)
		}
		c.Lease = d
	}
}

// WithSingleTx inserts the key inside the effect's transaction: one commit in place
// of two. It suits effects that only write to the database.
//
// Every effect then holds a connection, and a duplicate waits for the first to end. An
// attempt that ends in a crash, or whose transaction the database aborts, leaves no
// trace, so [idempotent.Attempt] does not count it.
func WithSingleTx() Option {
	return func(c *config) { c.SingleTx = true }
}

// WithIsolation sets the level of the effect's transaction, to one of
// [sql.LevelReadCommitted], [sql.LevelRepeatableRead] and [sql.LevelSerializable].
// The default is the database's. SQLite is always serializable.
func WithIsolation(level sql.IsolationLevel) Option {
	return func(c *config) {
		switch level {
		case sql.LevelDefault, sql.LevelReadCommitted, sql.LevelRepeatableRead, sql.LevelSerializable:
			c.Isolation = level
		default:
			c.refuse("WithIsolation: %v is not supported", level)
		}
	}
}

// WithTimeout limits each of the store's own steps, such as a claim or a commit,
// with its retries. It also limits the wait for a transaction. The default is 10 seconds.
// It does not limit the effect.
func WithTimeout(d time.Duration) Option {
	return func(c *config) {
		if d <= 0 {
			c.refuse("WithTimeout: %v is not positive", d)
		}
		c.Timeout = d
	}
}

// WithSQLState teaches the store the errors of a driver that it does not know. state returns
// the five-character SQLSTATE that err carries, in PostgreSQL's terms, or "" if it has none:
// "23505" is a unique violation, and "40001" a conflict that a retry may mend.
//
// The store uses it to tell an effect's failure from an outage. [IsUniqueViolation],
// [IsRetryable] and [HTTPStatus] then also understand the errors that [Store.Do] returns.
func WithSQLState(state func(err error) string) Option {
	return func(c *config) {
		if state == nil {
			c.refuse("WithSQLState: the function is nil")
		}
		c.SQLState = state
	}
}

var (
	schemaName = regexp.MustCompile(`^[\pL\pN_$-]*$`)
	// A prefix needs no quotes, and leaves room for the longest name in PostgreSQL's 63 bytes.
	tablePrefix = regexp.MustCompile(`^([a-z_][a-z0-9_]{0,23})?$`)
)

// WithSchema keeps Belay's tables in a schema of PostgreSQL, or in another database of the
// same MySQL server. [Store.Migrate] creates it if it is missing. The name is used as it is
// written, in its letter case. It has up to 63 bytes of letters, digits, "_", "-" and "$".
// An empty name means the connection's default.
func WithSchema(name string) Option {
	return func(c *config) {
		if len(name) > 63 || !schemaName.MatchString(name) {
			c.refuse(`WithSchema: %.80q is not up to 63 bytes of letters, digits, "_", "-" and "$"`, name)
		}
		c.Names.Schema = name
	}
}

// WithTablePrefix puts prefix before the name of each of Belay's tables and indexes, so that
// services which share a schema can keep them apart: with "shop_", the keys are in
// shop_belay_idempotency. It has up to 24 lower-case letters, digits and underscores, and
// does not start with a digit. [Store.Migrate] creates the tables.
func WithTablePrefix(prefix string) Option {
	return func(c *config) {
		if !tablePrefix.MatchString(prefix) {
			c.refuse("WithTablePrefix: %.80q is not up to 24 of a-z, 0-9 and _, with no digit first", prefix)
		}
		c.Names.Prefix = prefix
	}
}
