package pgxstore

import (
	"context"
	"database/sql"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/belay/belay/core/sqlstore/driver"
)

var _ driver.Connector = pool{}

func (p pool) Conn(ctx context.Context) (driver.Conn, error) {
	pooled, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{executor: executor{pooled.Conn()}, pooled: pooled}, nil
}

// conn is the [driver.Conn] of a pool's connection.
type conn struct {
	executor
	pooled *pgxpool.Conn
}

func (c *conn) Begin(ctx context.Context, level sql.IsolationLevel) (driver.Tx, error) {
	tx, err := c.pooled.BeginTx(ctx, pgx.TxOptions{IsoLevel: levels[level]})
	if err != nil {
		return nil, err
	}
	return transaction{executor{tx}, tx}, nil
}

func (c *conn) Release() { c.pooled.Release() }

// Discard closes only the socket, as no method of a [pgx.Conn] is safe for concurrent use.
func (c *conn) Discard() { c.pooled.Hijack().PgConn().Conn().Close() }
