package pgxstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/core/sqlstore/driver"
)

// executor is the [driver.Executor] of a pool or a transaction.
type executor struct {
	on interface {
		Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error)
		Query(ctx context.Context, query string, args ...any) (pgx.Rows, error)
	}
}

func (x executor) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	tag, err := x.on.Exec(ctx, query, args...)
	return tag.RowsAffected(), translate(err)
}

func (x executor) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	rows, err := x.on.Query(ctx, query, args...)
	if err != nil {
		return translate(err)
	}
	return scanAll(rows, each)
}

func scanAll(rows pgx.Rows, each func(driver.Row) error) error {
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

type pool struct {
	executor
	pool *pgxpool.Pool
}

var levels = map[sql.IsolationLevel]pgx.TxIsoLevel{
	sql.LevelReadCommitted:  pgx.ReadCommitted,
	sql.LevelRepeatableRead: pgx.RepeatableRead,
	sql.LevelSerializable:   pgx.Serializable,
}

func (p pool) Begin(ctx context.Context, level sql.IsolationLevel) (driver.Tx, error) {
	tx, err := p.pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: levels[level]})
	if err != nil {
		return nil, err
	}
	return transaction{executor{tx}, &effectTx{Tx: tx}}, nil
}

func (p pool) MaxConns() int { return int(p.pool.Stat().MaxConns()) }

// transaction is the store's side of a transaction, and tx the effect's.
type transaction struct {
	executor
	tx *effectTx
}

func (t transaction) Commit(ctx context.Context) error   { return translate(t.tx.Tx.Commit(ctx)) }
func (t transaction) Rollback(ctx context.Context) error { return translate(t.tx.Tx.Rollback(ctx)) }

func translate(err error) error {
	if errors.Is(err, pgx.ErrTxClosed) {
		return sql.ErrTxDone
	}
	return err
}
