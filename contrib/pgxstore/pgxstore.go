// Package pgxstore runs sqlstore on a [pgxpool.Pool], for programs that use pgx directly or through
// sqlc. Such a program needs no *sql.DB.
//
// [New] returns an ordinary [sqlstore.Store], so the tables, options, errors and guarantees are those
// that sqlstore describes, and stores of both kinds can share a database. The outbox, dead letters
// and reconciliation work on it as they are. Call [Migrate] at start-up.
//
// # Writing in the effect's transaction
//
// An effect takes place once because its writes commit together with its idempotency key. It has two
// ways to reach that transaction. [Tx] returns it as a [pgx.Tx], which suits new code. [Join] returns
// a handle that takes the pool's place in code that exists: a statement whose context belongs to an
// effect runs in that effect's transaction, and any other runs on the pool.
//
// # What pgx adds
//
// The store sends BEGIN together with its first statement, and COMMIT together with its last ones,
// which saves round trips. A relay on this store is also woken by commits in other processes, through
// LISTEN, and so does not wait for its next poll.
package pgxstore

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/core/sqlstore"
)

// Migrate is [sqlstore.Migrate] on p. For tables in a schema or behind a prefix, call
// [sqlstore.Store.Migrate] on the store that has those options.
func Migrate(ctx context.Context, p *pgxpool.Pool) error {
	return New(p).Migrate(ctx)
}

// NewRuleStore is [sqlstore.NewRuleStore] on p. A program that also has a store from [New]
// can call its method [sqlstore.Store.Rules] instead.
func NewRuleStore(p *pgxpool.Pool, opts ...sqlstore.Option) *sqlstore.RuleStore {
	return New(p, opts...).Rules()
}

// New returns a store on p, whose effects call [Tx]. It does not connect.
func New(p *pgxpool.Pool, opts ...sqlstore.Option) *sqlstore.Store {
	if p == nil {
		panic("pgxstore: New: the pool is nil")
	}
	return sqlstore.NewWithDriver(pool{executor{p}, p}, sqlstore.Postgres, opts...)
}

// Tx is [sqlstore.Tx] for an effect that is run by a store from [New]. The effect must
// not commit the transaction or roll it back. It may call Begin on it, for a savepoint.
func Tx(ctx context.Context) (pgx.Tx, error) {
	t, err := sqlstore.DriverTx(ctx)
	if err != nil {
		return nil, err
	}
	if t, ok := t.(transaction); ok {
		return t.tx, nil
	}
	return nil, sqlstore.ErrNoTx
}
