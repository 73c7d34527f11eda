package pgxstore

import (
	"context"
	"database/sql"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/sqlstore/driver"
)

// DB has the methods of a [pgxpool.Pool] that repositories call, and is the DBTX of the code that
// sqlc generates. It is safe for concurrent use.
type DB struct {
	router
	pool *pgxpool.Pool
}

// Join is [sqlstore.Join] for a store from [New], and panics on any other. A statement whose
// context belongs to one of the store's effects runs in that effect's transaction, and Begin there
// sets a savepoint. Any other statement runs on the store's pool.
func Join(s *sqlstore.Store) *DB {
	p, ok := sqlstore.DriverPool(s).(pool)
	if !ok {
		panic("pgxstore: Join: the store is not from pgxstore.New; use sqlstore.Join")
	}
	return &DB{router: router{store: s, direct: p.pool}, pool: p.pool}
}

// Begin starts a transaction, which inside an effect is a part of the effect's.
func (db *DB) Begin(ctx context.Context) (pgx.Tx, error) { return db.BeginTx(ctx, pgx.TxOptions{}) }

// BeginTx is [DB.Begin] with options. Inside an effect, it fails the effect if they ask for a stricter
// isolation level than the effect's, or have SQL of their own.
func (db *DB) BeginTx(ctx context.Context, opts pgx.TxOptions) (pgx.Tx, error) {
	joined, outside := sqlstore.DriverJoin(ctx, db.store)
	if joined == nil {
		tx, err := db.pool.BeginTx(ctx, opts)
		if err != nil {
			return nil, err
		}
		return newDirectTx(db.store, tx, outside), nil
	}
	if opts.BeginQuery != "" || opts.CommitQuery != "" {
		return nil, joined.Refuse("a transaction inside the effect's cannot have its own BEGIN or COMMIT")
	}
	sqlOpts := sql.TxOptions{ReadOnly: opts.AccessMode == pgx.ReadOnly}
	for level, name := range levels {
		if name == opts.IsoLevel {
			sqlOpts.Isolation = level
		}
	}
	return beginJoined(ctx, db.store, joined, sqlOpts)
}

// Ping checks the pool's connection to the database.
func (db *DB) Ping(ctx context.Context) error { return db.pool.Ping(ctx) }

// querier is a pool or a transaction.
type querier interface {
	Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, query string, args ...any) pgx.Row
	CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error)
	SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults
}

// router sends each statement of a DB or a transaction to where it belongs.
type router struct {
	store *sqlstore.Store
	// joined is set in a transaction inside an effect's. Otherwise direct is, to the pool or to a
	// transaction on it.
	joined driver.Joined
	direct querier
	// inDirectTx is true in a transaction on the pool, and outside if that was begun with a context
	// from [sqlstore.Outside].
	inDirectTx, outside bool
}

// route returns where in an effect's transaction a statement runs, or nil if it runs directly.
func (r router) route(ctx context.Context) (driver.Joined, error) {
	found, _ := sqlstore.DriverJoin(ctx, r.store)
	switch {
	case found == nil || r.outside:
		return r.joined, nil
	case r.inDirectTx:
		return nil, found.Refuse("its transaction was begun without the effect's context, so it would commit by itself; give Begin the context")
	case r.joined == nil:
		return found, nil
	case r.joined.Root() != found.Root():
		return nil, found.Refuse("its transaction was begun outside the step or effect that the statement's context belongs to")
	}
	return r.joined, nil
}

// run is [driver.Joined.Run] in pgx's terms.
func run(ctx context.Context, joined driver.Joined, query string, do func(pgx.Tx) error) error {
	return asPgx(joined.Run(ctx, query, func(tx driver.Tx) error { return do(tx.(transaction).tx) }))
}

func asPgx(err error) error {
	if errors.Is(err, sql.ErrTxDone) {
		return pgx.ErrTxClosed
	}
	return err
}

// Exec is [pgxpool.Pool.Exec].
func (r router) Exec(ctx context.Context, query string, args ...any) (tag pgconn.CommandTag, err error) {
	joined, err := r.route(ctx)
	switch {
	case err != nil:
		return tag, err
	case joined == nil:
		return r.direct.Exec(ctx, query, args...)
	}
	err = run(ctx, joined, query, func(tx pgx.Tx) (err error) {
		tag, err = tx.Exec(ctx, query, args...)
		return err
	})
	return tag, err
}

// Query is [pgxpool.Pool.Query]. Inside an effect it reads the whole result before it returns, and
// the rows can be scanned until the effect ends.
func (r router) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	joined, err := r.route(ctx)
	if err == nil && joined == nil {
		return r.direct.Query(ctx, query, args...)
	}
	rows := &bufferedRows{joined: joined}
	if err == nil {
		err = run(ctx, joined, query, func(tx pgx.Tx) error {
			room := joined.MaxResultSize()
			source, _ := tx.Query(ctx, query, args...) // The rows have the error too.
			return rows.fill(source, &room)
		})
	}
	if err != nil {
		return &bufferedRows{err: err}, err
	}
	return rows, nil
}

// QueryRow is [pgxpool.Pool.QueryRow].
func (r router) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	if joined, err := r.route(ctx); err == nil && joined == nil {
		return r.direct.QueryRow(ctx, query, args...)
	}
	rows, _ := r.Query(ctx, query, args...) // The rows have the error too.
	return firstRow{rows}
}

// CopyFrom is [pgxpool.Pool.CopyFrom]. Inside an effect no other statement runs meanwhile, so source
// must not wait for one.
func (r router) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (copied int64, err error) {
	joined, err := r.route(ctx)
	switch {
	case err != nil:
		return 0, err
	case joined == nil:
		return r.direct.CopyFrom(ctx, table, columns, source)
	}
	err = run(ctx, joined, "INSERT", func(tx pgx.Tx) (err error) {
		copied, err = tx.CopyFrom(ctx, table, columns, source)
		return err
	})
	return copied, err
}

// SendBatch is [pgxpool.Pool.SendBatch]. Inside an effect it reads all the results before it returns.
func (r router) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	joined, err := r.route(ctx)
	if err == nil && joined == nil {
		return r.direct.SendBatch(ctx, batch)
	}
	if err == nil && batch.Len() > 0 && strings.HasPrefix(strings.ToLower(batch.QueuedQueries[0].SQL), "begin") {
		err = joined.Refuse("a batch cannot begin a transaction inside the effect's; call Begin first")
	}
	results := &bufferedBatch{queued: batch.QueuedQueries}
	if err == nil {
		err = run(ctx, joined, "a batch", func(tx pgx.Tx) error { return results.fill(tx.SendBatch(ctx, batch), joined) })
	}
	results.err = err
	return results
}
