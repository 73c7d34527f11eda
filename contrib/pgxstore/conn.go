package pgxstore

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/core/sqlstore/driver"
)

var (
	_ driver.Connector = pool{}
	_ driver.Pipeliner = (*conn)(nil)
)

func (p pool) Conn(ctx context.Context) (driver.Conn, error) {
	pooled, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{executor: executor{pooled.Conn()}, pgx: pooled.Conn(), pooled: pooled}, nil
}

// SpareConn makes a pool of one, so that the connection goes through the same hooks as the others.
func (p pool) SpareConn(ctx context.Context) (driver.Conn, error) {
	config := p.pool.Config()
	config.MaxConns, config.MinConns, config.MinIdleConns = 1, 0, 0
	own, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	pooled, err := own.Acquire(ctx)
	if err != nil {
		go own.Close()
		return nil, err
	}
	return &conn{executor: executor{pooled.Conn()}, pgx: pooled.Conn(), pooled: pooled, own: own}, nil
}

func (p pool) InUse() int {
	stat := p.pool.Stat()
	return int(stat.AcquiredConns() + stat.ConstructingConns())
}

// conn is the [driver.Conn] of a pool's connection.
type conn struct {
	executor
	pgx    *pgx.Conn
	pooled *pgxpool.Conn // nil once the connection has left its pool
	own    *pgxpool.Pool // the pool of a spare connection, or nil
	tx     *effectTx     // the last that began
}

func (c *conn) Detach() {
	if c.pooled != nil {
		c.pooled.Hijack()
		c.pooled = nil
	}
}

func (c *conn) Release() {
	if c.pooled != nil {
		c.pooled.Release()
	} else {
		closeConn(context.Background(), c.pgx)
	}
	c.closeOwnPool()
}

// closeConn closes a connection that has left its pool. It uses only the values of ctx.
func closeConn(ctx context.Context, conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // It closes the socket in any case.
}

// Discard closes only the socket, as no method of a [pgx.Conn] is safe for concurrent use.
func (c *conn) Discard() {
	if c.tx != nil {
		c.tx.closed.Store(true)
	}
	c.Detach()
	c.pgx.PgConn().Conn().Close()
	c.closeOwnPool()
}

func (c *conn) closeOwnPool() {
	if c.own != nil {
		go c.own.Close()
	}
}

func (c *conn) Begin(ctx context.Context, level sql.IsolationLevel) (driver.Tx, error) {
	return c.began(c.pgx.BeginTx(ctx, pgx.TxOptions{IsoLevel: levels[level]}))
}

func (c *conn) began(tx pgx.Tx, err error) (driver.Tx, error) {
	if err != nil {
		return nil, err
	}
	c.tx = &effectTx{Tx: tx}
	return transaction{executor{tx}, c.tx}, nil
}

func (c *conn) BeginWith(ctx context.Context, level sql.IsolationLevel, first driver.Statement, each func(driver.Row) error) (driver.Tx, error) {
	if each == nil {
		begin := "BEGIN"
		if name := levels[level]; name != "" {
			begin += " ISOLATION LEVEL " + string(name)
		}
		// If the transaction is left open, the pool closes the connection when it is released.
		return c.began(c.pgx.BeginTx(ctx, pgx.TxOptions{BeginQuery: begin + "; " + first.Query}))
	}
	var batch pgx.Batch
	batch.BeginTx(pgx.TxOptions{IsoLevel: levels[level]})
	batch.Queue(first.Query, first.Args...).Query(func(rows pgx.Rows) error { return scanAll(rows, each) })
	results := c.pgx.SendBatch(ctx, &batch)
	err := results.Close()
	if err != nil {
		_ = results.Tx().Rollback(ctx) // If this fails, it closes the connection.
	}
	return c.began(results.Tx(), err)
}

func (c *conn) CommitAfter(ctx context.Context, last []driver.Statement) (succeeded int, err error) {
	tx := c.tx
	if tx.ended.Load() {
		return 0, sql.ErrTxDone
	}
	// pgx prepares all of a batch before it runs any, and the first statement may be what gives
	// the role the right to prepare the next. So a connection's first commit is not a batch.
	session := c.pgx.PgConn()
	prepared, fence := session.CustomData(), last[len(last)-1].Query
	canBatch := prepared[fence] != nil && !tx.shared.Load() && !session.IsClosed() && !session.IsBusy()
	if canBatch {
		succeeded, err = c.commitInBatch(ctx, last)
	} else {
		succeeded, err = c.commitInSteps(ctx, last)
	}
	if err == nil {
		prepared[fence] = true
	} else {
		delete(prepared, fence) // pgx forgets a statement that has failed.
	}
	return succeeded, err
}

func (c *conn) commitInBatch(ctx context.Context, last []driver.Statement) (succeeded int, err error) {
	var batch pgx.Batch
	for _, statement := range last {
		batch.Queue(statement.Query, statement.Args...)
	}
	batch.Queue("commit")
	results := c.pgx.SendBatch(ctx, &batch)
	for range batch.Len() {
		_, err = results.Exec()
		if err != nil {
			break
		}
		succeeded++
	}
	err = cmp.Or(err, results.Close())
	if succeeded >= len(last) {
		c.tx.closed.Store(true)
		return len(last), err
	}
	_, answered := errors.AsType[*pgconn.PgError](err)
	if !answered && !pgconn.SafeToRetry(err) {
		err = fmt.Errorf("%w: %w", driver.ErrNoReply, err)
	}
	return succeeded, err
}

func (c *conn) commitInSteps(ctx context.Context, last []driver.Statement) (succeeded int, err error) {
	for i, statement := range last {
		if _, err := c.tx.Tx.Exec(ctx, statement.Query, statement.Args...); err != nil {
			return i, translate(err)
		}
	}
	c.tx.closed.Store(true)
	return len(last), translate(c.tx.Tx.Commit(ctx))
}

func (c *conn) Ended() bool { return c.tx != nil && c.tx.ended.Load() }
