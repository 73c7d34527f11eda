package sqldb

import (
	"context"
	"database/sql"

	"github.com/belay/belay/core/sqlstore/driver"
)

func beginSQL(ctx context.Context, begin func(context.Context, *sql.TxOptions) (*sql.Tx, error), level sql.IsolationLevel, prepared statements) (driver.Tx, error) {
	// database/sql rolls a transaction back when the context that began it ends. So
	// it gets one of its own, which is tied to a caller's only during a call.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	untie := context.AfterFunc(ctx, end)
	tx, err := begin(life, &sql.TxOptions{Isolation: level})
	if !untie() {
		err = ctx.Err()
	}
	if err != nil {
		end()
		return nil, err
	}
	return &SQLTx{Tx: tx, prepared: prepared, end: end}, nil
}

// SQLTx is the [driver.Tx] of a *sql.Tx. With only Tx set, it is a [driver.Executor].
type SQLTx struct {
	Tx       *sql.Tx
	prepared statements
	end      context.CancelFunc
}

// Exec implements [driver.Executor].
func (t *SQLTx) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	if stmt := t.prepared[query]; stmt != nil {
		return affected(t.Tx.StmtContext(ctx, stmt).ExecContext(ctx, args...))
	}
	return affected(t.Tx.ExecContext(ctx, query, args...))
}

// Query implements [driver.Executor].
func (t *SQLTx) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	if stmt := t.prepared[query]; stmt != nil {
		return scanner(each).all(t.Tx.StmtContext(ctx, stmt).QueryContext(ctx, args...))
	}
	return scanner(each).all(t.Tx.QueryContext(ctx, query, args...))
}

// Commit implements [driver.Tx].
func (t *SQLTx) Commit(ctx context.Context) error { return t.finish(ctx, t.Tx.Commit) }

// Rollback implements [driver.Tx].
func (t *SQLTx) Rollback(ctx context.Context) error { return t.finish(ctx, t.Tx.Rollback) }

func (t *SQLTx) finish(ctx context.Context, how func() error) error {
	defer t.end()
	untie := context.AfterFunc(ctx, t.end)
	err := how()
	if !untie() && err != nil {
		return ctx.Err() // And not ErrTxDone, which would mean that the effect ended it.
	}
	return err
}
