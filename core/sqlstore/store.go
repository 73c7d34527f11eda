package sqlstore

import (
	"database/sql"
	"errors"
	"sync/atomic"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/sqldb"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Store is an [idempotent.Store] in a database. What an effect writes through [Tx]
// commits together with its key, and so happens exactly once.
//
// A claim commits first, as a pending record with a lease. The effect's transaction
// begins when it calls Tx, so an effect that never does holds no connection.
// [WithSingleTx] is the other way.
//
// Effects wait their turn for a transaction, so that one connection of the pool is
// left for other statements. Make one Store for each pool.
type Store struct {
	db      *sqldb.DB
	queries queries
	gates   keyGates
	txUse   txUse

	warnedOfSecondStore atomic.Bool
	// recentBatchFailures is how many more batches set a savepoint for each effect.
	recentBatchFailures atomic.Int32
}

var _ idempotent.Store = (*Store)(nil)

// New returns a store in db, whose tables [Migrate] makes. It does not connect. It panics
// if the dialect or an option is not valid.
func New(db *sql.DB, d Dialect, opts ...Option) *Store {
	if db == nil {
		panic("sqlstore: New: the database is nil")
	}
	return NewWithDriver(&sqldb.Pool{DB: db}, d, opts...)
}

// Open is [New] for settings that come from flags or files: it returns an error where New
// panics. It does not connect either.
func Open(db *sql.DB, d Dialect, opts ...Option) (*Store, error) {
	if db == nil {
		return nil, errors.New("sqlstore: Open: the database is nil")
	}
	return newStore(&sqldb.Pool{DB: db}, d, opts)
}

// NewWithDriver is [New] on a [driver.Pool]. It is only for the authors of adapters.
func NewWithDriver(p driver.Pool, d Dialect, opts ...Option) *Store {
	s, err := newStore(p, d, opts)
	if err != nil {
		panic(err)
	}
	return s
}

func newStore(p driver.Pool, d Dialect, opts []Option) (*Store, error) {
	resolved, err := d.resolve()
	if err != nil {
		return nil, err
	}
	c, err := newConfig(resolved, opts)
	if err != nil {
		return nil, err
	}
	s := &Store{db: sqldb.New(p, resolved, c), queries: newQueries(resolved)}
	s.db.Prepare(s.queries.insert, s.queries.read, s.queries.settle, s.queries.fence)
	s.db.Prepare(resolved.MarkQueries()...)
	return s, nil
}
