package pgxstore

import (
	"context"
	"sync/atomic"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// effectTx is the [pgx.Tx] that an effect is given. The store sends COMMIT in a batch, which the
// transaction underneath does not notice. This one does, and so keeps a goroutine that the
// effect left behind from using a connection that has gone back to the pool.
type effectTx struct {
	pgx.Tx
	closed atomic.Bool
	// ended means that the effect was seen to end the transaction.
	ended atomic.Bool
	// shared means that the effect has values which use the transaction underneath, so that
	// one has to be committed by its own method.
	shared atomic.Bool
}

func (t *effectTx) Begin(ctx context.Context) (pgx.Tx, error) {
	if t.closed.Load() {
		return nil, pgx.ErrTxClosed
	}
	t.shared.Store(true)
	return t.Tx.Begin(ctx)
}

func (t *effectTx) LargeObjects() pgx.LargeObjects {
	t.shared.Store(true)
	return t.Tx.LargeObjects()
}

func (t *effectTx) Commit(ctx context.Context) error   { return t.end(ctx, t.Tx.Commit) }
func (t *effectTx) Rollback(ctx context.Context) error { return t.end(ctx, t.Tx.Rollback) }

func (t *effectTx) end(ctx context.Context, how func(context.Context) error) error {
	if t.closed.Load() {
		return pgx.ErrTxClosed
	}
	t.ended.Store(true)
	return how(ctx)
}

// Exec notices a COMMIT or ROLLBACK at once, so that it is known even if the connection is lost.
func (t *effectTx) Exec(ctx context.Context, query string, args ...any) (pgconn.CommandTag, error) {
	if t.closed.Load() {
		return pgconn.CommandTag{}, pgx.ErrTxClosed
	}
	t.noteIfIdle()
	tag, err := t.Tx.Exec(ctx, query, args...)
	if tag.String() == "COMMIT" {
		t.ended.Store(true)
	}
	t.noteIfIdle()
	return tag, err
}

// noteIfIdle notices that the last statement has left the connection with no transaction. A
// query's result is read later, so each method also calls it before it sends its own statement.
func (t *effectTx) noteIfIdle() {
	const idle = 'I'
	if t.Conn().PgConn().TxStatus() == idle {
		t.ended.Store(true)
	}
}

func (t *effectTx) Query(ctx context.Context, query string, args ...any) (pgx.Rows, error) {
	if t.closed.Load() {
		return closedResults(new(pgx.Batch)).Query()
	}
	t.noteIfIdle()
	return t.Tx.Query(ctx, query, args...)
}

func (t *effectTx) QueryRow(ctx context.Context, query string, args ...any) pgx.Row {
	if t.closed.Load() {
		return closedResults(new(pgx.Batch)).QueryRow()
	}
	t.noteIfIdle()
	return t.Tx.QueryRow(ctx, query, args...)
}

func (t *effectTx) SendBatch(ctx context.Context, batch *pgx.Batch) pgx.BatchResults {
	if t.closed.Load() {
		return closedResults(batch)
	}
	t.noteIfIdle()
	return t.Tx.SendBatch(ctx, batch)
}

func (t *effectTx) CopyFrom(ctx context.Context, table pgx.Identifier, columns []string, source pgx.CopyFromSource) (int64, error) {
	if t.closed.Load() {
		return 0, pgx.ErrTxClosed
	}
	return t.Tx.CopyFrom(ctx, table, columns, source)
}

func (t *effectTx) Prepare(ctx context.Context, name, query string) (*pgconn.StatementDescription, error) {
	if t.closed.Load() {
		return nil, pgx.ErrTxClosed
	}
	return t.Tx.Prepare(ctx, name, query)
}

func closedResults(batch *pgx.Batch) pgx.BatchResults {
	return pgx.FailedBatchResults(batch, pgx.ErrTxClosed)
}
