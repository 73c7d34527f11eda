package pgxstore

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/sqlstore/driver"
)

// underlyingTx supplies the methods that a [router] does not. It lies one level deeper than the
// router, so that the router's are chosen.
type underlyingTx struct{ pgx.Tx }

// directTx is a transaction on the pool. It refuses a statement that was meant for an effect.
type directTx struct {
	router
	underlyingTx
}

func newDirectTx(store *sqlstore.Store, tx pgx.Tx, outside bool) directTx {
	return directTx{router{store: store, direct: tx, inDirectTx: true, outside: outside}, underlyingTx{tx}}
}

func (t directTx) Begin(ctx context.Context) (pgx.Tx, error) {
	inner, err := t.Tx.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return newDirectTx(t.store, inner, t.outside), nil
}

// joinedTx is a transaction inside an effect's. Conn and LargeObjects are the effect's own.
type joinedTx struct {
	router
	underlyingTx
}

func beginJoined(ctx context.Context, store *sqlstore.Store, outer driver.Joined, opts sql.TxOptions) (pgx.Tx, error) {
	// The query is not run. It only says that nothing is written.
	var underlying pgx.Tx
	err := run(ctx, outer, "SELECT", func(tx pgx.Tx) error {
		underlying = tx
		return nil
	})
	if err != nil {
		return nil, err
	}
	inner, err := outer.Begin(ctx, opts)
	if err != nil {
		return nil, asPgx(err)
	}
	return joinedTx{router{store: store, joined: inner}, underlyingTx{underlying}}, nil
}

func (t joinedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	return beginJoined(ctx, t.store, t.joined, sql.TxOptions{})
}

func (t joinedTx) Commit(ctx context.Context) error   { return asPgx(t.joined.Commit(ctx)) }
func (t joinedTx) Rollback(ctx context.Context) error { return asPgx(t.joined.Rollback(ctx)) }

func (t joinedTx) Prepare(ctx context.Context, name, query string) (description *pgconn.StatementDescription, err error) {
	err = run(ctx, t.joined, "PREPARE", func(tx pgx.Tx) (err error) {
		description, err = tx.Prepare(ctx, name, query)
		return err
	})
	return description, err
}

// Conn and LargeObjects are ways to write that no rule can follow, so each counts as a write. That
// sets the savepoint, and has Rollback return to it.

func (t joinedTx) Conn() *pgx.Conn {
	t.noteWrite()
	return t.Tx.Conn()
}

func (t joinedTx) LargeObjects() pgx.LargeObjects {
	t.noteWrite()
	return t.Tx.LargeObjects()
}

func (t joinedTx) noteWrite() {
	_ = run(context.Background(), t.joined, "", func(pgx.Tx) error { return nil }) // It fails the effect, or that has ended.
}
