package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/sqlstore/driver"
)

// Pool is the [driver.Pool] of a *sql.DB.
type Pool struct {
	DB *sql.DB
	// hot are the queries that are worth preparing, and prepared has them once they are.
	hot      []string
	prepared atomic.Pointer[statements]
}

var (
	_ driver.Pool      = (*Pool)(nil)
	_ driver.Connector = (*Pool)(nil)
)

type statements map[string]*sql.Stmt

func (st statements) close() {
	for _, stmt := range st {
		stmt.Close()
	}
}

// prepare returns the hot statements. It may need a connection, so a transaction
// calls it before it takes its own.
func (p *Pool) prepare(ctx context.Context) (statements, error) {
	if st := p.prepared.Load(); st != nil {
		return *st, nil
	}
	st := make(statements)
	for _, query := range p.hot {
		stmt, err := p.DB.PrepareContext(ctx, query)
		if err != nil {
			st.close()
			return nil, err
		}
		st[query] = stmt
	}
	if p.prepared.CompareAndSwap(nil, &st) {
		runtime.AddCleanup(p, func(st statements) { go st.close() }, st) // A Store needs no Close.
	} else {
		st.close()
	}
	return *p.prepared.Load(), nil
}

// statement returns query as it is prepared, or nil if it is not one of the hot ones.
func (p *Pool) statement(ctx context.Context, query string) (*sql.Stmt, error) {
	if !slices.Contains(p.hot, query) {
		return nil, nil
	}
	st, err := p.prepare(ctx)
	return st[query], err
}

// Exec implements [driver.Executor].
func (p *Pool) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	stmt, err := p.statement(ctx, query)
	switch {
	case err != nil:
		return 0, err
	case stmt != nil:
		return affected(stmt.ExecContext(ctx, args...))
	}
	return affected(p.DB.ExecContext(ctx, query, args...))
}

// Query implements [driver.Executor].
func (p *Pool) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	stmt, err := p.statement(ctx, query)
	switch {
	case err != nil:
		return err
	case stmt != nil:
		return scanner(each).all(stmt.QueryContext(ctx, args...))
	}
	return scanner(each).all(p.DB.QueryContext(ctx, query, args...))
}

// MaxConns implements [driver.Pool].
func (p *Pool) MaxConns() int { return p.DB.Stats().MaxOpenConnections }

// Begin implements [driver.Pool].
func (p *Pool) Begin(ctx context.Context, level sql.IsolationLevel) (driver.Tx, error) {
	st, err := p.prepare(ctx)
	if err != nil {
		return nil, err
	}
	return beginSQL(ctx, p.DB.BeginTx, level, st)
}

// Conn implements [driver.Connector].
func (p *Pool) Conn(ctx context.Context) (driver.Conn, error) {
	conn, err := p.DB.Conn(ctx)
	if err != nil {
		return nil, err
	}
	return &poolConn{pool: p, conn: conn}, nil
}

// InUse implements [driver.Connector].
func (p *Pool) InUse() int { return p.DB.Stats().InUse }

// SpareConn implements [driver.Connector]. A *sql.DB does not say how it connects, so the only
// way past its limit is to raise the limit for as long as the connection is held.
//
// Raising it wakes none of the callers that are waiting, so the new place is nearly always
// this call's. But another caller can take it first, and from here that looks the same as a
// server that is slow to connect. So after a while a further attempt begins, the earlier ones go
// on, and the first to end decides.
func (p *Pool) SpareConn(ctx context.Context) (driver.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	opened, failed := make(chan driver.Conn), make(chan error, 1)
	attempt := func() {
		conn, err := p.connPastLimit(ctx)
		if err != nil {
			select {
			case failed <- err:
			default:
			}
			return
		}
		select {
		case opened <- conn:
		case <-ctx.Done():
			conn.Release()
		}
	}
	for patience := 100 * time.Millisecond; ; patience *= 2 {
		go attempt()
		select {
		case conn := <-opened:
			return conn, nil
		case err := <-failed:
			return nil, err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(patience):
		}
	}
}

func (p *Pool) connPastLimit(ctx context.Context) (driver.Conn, error) {
	restore := p.raiseLimit()
	conn, err := p.DB.Conn(ctx)
	if err != nil {
		restore()
		return nil, err
	}
	return &poolConn{pool: p, conn: conn, restore: restore}, nil
}

// limitChanges orders the changes to the limits of pools, which stores can share.
var limitChanges sync.Mutex

// raiseLimit makes room for one more connection, until restore is called.
func (p *Pool) raiseLimit() (restore func()) {
	limitChanges.Lock()
	defer limitChanges.Unlock()
	stats := p.DB.Stats()
	if stats.MaxOpenConnections == 0 {
		return func() {}
	}
	extra := max(stats.OpenConnections-stats.MaxOpenConnections, 0) + 1
	p.DB.SetMaxOpenConns(stats.MaxOpenConnections + extra)
	return func() {
		limitChanges.Lock()
		defer limitChanges.Unlock()
		if limit := p.MaxConns(); limit > extra { // Otherwise the program has set a new one.
			p.DB.SetMaxOpenConns(limit - extra)
		}
	}
}

// poolConn is the [driver.Conn] of a *sql.Conn.
type poolConn struct {
	pool    *Pool
	conn    *sql.Conn
	restore func() // lowers the pool's limit again; nil while the connection counts against it
}

// driverConn returns the driver's own connection, to be used only while c is held and idle.
func (c *poolConn) driverConn() (driverConn any) {
	_ = c.conn.Raw(func(raw any) error { // It fails only if c has been released.
		driverConn = raw
		return nil
	})
	return driverConn
}

func (c *poolConn) restoreLimit() {
	if c.restore != nil {
		c.restore()
	}
}

func (c *poolConn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	return affected(c.conn.ExecContext(ctx, query, args...))
}

func (c *poolConn) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	return scanner(each).all(c.conn.QueryContext(ctx, query, args...))
}

func (c *poolConn) Begin(ctx context.Context, level sql.IsolationLevel) (driver.Tx, error) {
	var st statements
	if prepared := c.pool.prepared.Load(); prepared != nil {
		st = *prepared
	}
	return beginSQL(ctx, c.conn.BeginTx, level, st)
}

// Detach raises the pool's limit. That wakes none of the callers that are waiting, so it also opens
// a connection, which the pool hands to the first of them.
func (c *poolConn) Detach() {
	const connectTime = 10 * time.Second
	c.restore = c.pool.raiseLimit()
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), connectTime)
		defer cancel()
		_ = c.pool.DB.PingContext(ctx) // If this fails, the pool tries again for each caller.
	}()
}

func (c *poolConn) Release() {
	c.restoreLimit()
	c.conn.Close()
}

func (c *poolConn) Discard() {
	c.restoreLimit()
	// This error is the only way to make database/sql close a connection.
	go c.conn.Raw(func(any) error { return sqldriver.ErrBadConn }) //nolint:errcheck // It returns that error.
}

func affected(res sql.Result, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return res.RowsAffected()
}

type scanner func(driver.Row) error

func (each scanner) all(rows *sql.Rows, err error) error {
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := each(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}
