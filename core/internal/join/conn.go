package join

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"

	"github.com/belay/belay/core/sqlstore/driver"
)

// Connector is a database/sql driver that has no connections of its own. It runs each statement
// in the effect that the statement's context belongs to, or else on a connection of DB.
type Connector struct {
	DB *sql.DB
	// Locate says where the statements of a context go.
	Locate func(context.Context) Place
	// Unwrap returns the *sql.Tx of an effect's transaction.
	Unwrap func(driver.Tx) *sql.Tx
	// Around, unless it is nil, is called to run each statement and commit on DB. Tests use it
	// to make them fail. If its error is [ErrDropped], the connection is lost.
	Around func(statement string, run func() error) error
}

// ErrDropped is the error of a connection that [Connector].Around has had dropped.
var ErrDropped = errors.New("the connection was dropped")

// Place is where a context's statements go. The zero Place is the pool.
type Place struct {
	// Scope is nil outside an effect.
	Scope *Scope
	// Outside is true if the context was taken out of its effect on purpose.
	Outside bool
	// Locked, unless it is nil, is why a write on the pool could only wait in vain.
	Locked error
}

// Connect implements [sqldriver.Connector].
func (c *Connector) Connect(context.Context) (sqldriver.Conn, error) { return &conn{Connector: c}, nil }

// Driver returns the real driver, by which some libraries tell the kind of database.
func (c *Connector) Driver() sqldriver.Driver { return c.DB.Driver() }

// conn is what database/sql takes for a connection. It borrows a real one for its first
// statement outside an effect, and keeps that until database/sql is done with it: after the
// statement, or when its rows, transaction or sql.Conn are closed.
type conn struct {
	*Connector
	real *sql.Conn

	// At most one of these is set, while a transaction is open.
	realTx *sql.Tx
	scope  *Scope
	// outside is true if realTx was begun with a context that had been taken out of an effect.
	outside bool
	dropped bool
}

var (
	_ sqldriver.ExecerContext      = (*conn)(nil)
	_ sqldriver.QueryerContext     = (*conn)(nil)
	_ sqldriver.ConnBeginTx        = (*conn)(nil)
	_ sqldriver.ConnPrepareContext = (*conn)(nil)
	_ sqldriver.NamedValueChecker  = (*conn)(nil)
	_ sqldriver.Pinger             = (*conn)(nil)
	_ sqldriver.SessionResetter    = (*conn)(nil)
	_ sqldriver.Validator          = (*conn)(nil)
)

// target is a *sql.Conn or a *sql.Tx.
type target interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// The reasons for refusing a statement whose transaction and context disagree.
const (
	begunWithoutContext = "its transaction was begun without the effect's context, so it would commit by itself; give BeginTx the context"
	begunElsewhere      = "its transaction was begun outside the step or effect that the statement's context belongs to"
)

// run calls do with the place where query is to run. If limit is positive, do must read the
// whole result, of up to that many bytes, before it returns.
func (c *conn) run(ctx context.Context, query string, do func(on target, limit int64) error) error {
	place := c.Locate(ctx)
	scope := place.Scope
	switch {
	case c.scope != nil && scope != nil && scope.session != c.scope.session:
		return scope.Refuse(begunElsewhere)
	case c.scope != nil:
		scope = c.scope
	case c.realTx != nil && scope != nil && !c.outside:
		return scope.Refuse(begunWithoutContext)
	case c.realTx != nil:
		scope = nil
	}
	if scope != nil {
		return scope.Run(ctx, query, func(tx driver.Tx) error { return do(c.Unwrap(tx), scope.MaxResultSize()) })
	}

	if place.Locked != nil {
		if k, _ := classify(query); k == writes {
			return place.Locked
		}
	}
	onPool := func(limit int64) error {
		if c.realTx != nil {
			return do(c.realTx, limit)
		}
		return c.withReal(ctx, func() error { return do(c.real, limit) })
	}
	if c.Around != nil {
		return c.around(query, func() error { return onPool(noLimit) })
	}
	return onPool(0)
}

func (c *conn) around(statement string, run func() error) error {
	if c.dropped {
		return ErrDropped
	}
	err := c.Around(statement, run)
	c.dropped = errors.Is(err, ErrDropped)
	return err
}

// withReal calls do once c.real is set.
//
// [sqldriver.ErrBadConn] promises that nothing was run. database/sql answers it by trying two
// more connections, the last of them new. Here "new" means only the pool's next, so after a
// restart of the server it is this loop that gets through the dead ones.
func (c *conn) withReal(ctx context.Context, do func() error) (err error) {
	if c.real != nil {
		return do()
	}
	for retries := -1; ; retries-- {
		c.real, err = c.DB.Conn(ctx)
		if err != nil {
			return err
		}
		err = do()
		if !errors.Is(err, sqldriver.ErrBadConn) || retries == 0 {
			return err
		}
		c.giveBack()
		if retries < 0 {
			retries = c.DB.Stats().Idle + 1
		}
	}
}

func (c *conn) giveBack() {
	if c.real != nil {
		_ = c.real.Close() // It fails only if the pool has already dropped the connection.
		c.real = nil
	}
}

// IsValid is called each time that database/sql is done with the connection.
func (c *conn) IsValid() bool {
	if c.dropped {
		return false
	}
	c.giveBack()
	return true
}

// Close comes without IsValid if the connection was found to be bad, or the caller said so through
// [sql.Conn.Raw]. The real one must then not be used again either.
func (c *conn) Close() error {
	if c.real != nil {
		_ = c.real.Raw(func(any) error { return sqldriver.ErrBadConn }) // Only this error makes the pool drop it.
	}
	c.giveBack()
	return nil
}

func (c *conn) ResetSession(context.Context) error { return nil }

// CheckNamedValue lets every argument through, for the real driver to convert.
func (c *conn) CheckNamedValue(*sqldriver.NamedValue) error { return nil }

func (c *conn) Ping(ctx context.Context) error {
	if c.real != nil {
		return c.real.PingContext(ctx)
	}
	return c.DB.PingContext(ctx)
}

func (c *conn) ExecContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Result, error) {
	return (&stmt{conn: c, query: query}).ExecContext(ctx, args)
}

func (c *conn) QueryContext(ctx context.Context, query string, args []sqldriver.NamedValue) (sqldriver.Rows, error) {
	return (&stmt{conn: c, query: query}).QueryContext(ctx, args)
}

func (c *conn) PrepareContext(_ context.Context, query string) (sqldriver.Stmt, error) {
	return &stmt{conn: c, query: query, prepare: true}, nil
}

func (c *conn) Prepare(query string) (sqldriver.Stmt, error) {
	return c.PrepareContext(context.Background(), query)
}

func (c *conn) Begin() (sqldriver.Tx, error) {
	return c.BeginTx(context.Background(), sqldriver.TxOptions{})
}

func (c *conn) BeginTx(ctx context.Context, driverOpts sqldriver.TxOptions) (_ sqldriver.Tx, err error) {
	opts := sql.TxOptions{Isolation: sql.IsolationLevel(driverOpts.Isolation), ReadOnly: driverOpts.ReadOnly}
	switch place := c.Locate(ctx); {
	case place.Scope != nil:
		c.scope, err = place.Scope.begin(ctx, opts)
	case place.Locked != nil && !opts.ReadOnly:
		err = place.Locked
	default:
		c.outside = place.Outside
		err = c.withReal(ctx, func() (err error) {
			c.realTx, err = c.real.BeginTx(ctx, &opts)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return transaction{c}, nil
}

type transaction struct{ *conn }

// take returns what is open, and leaves the connection with nothing.
func (t transaction) take() (*Scope, *sql.Tx) {
	scope, realTx := t.scope, t.realTx
	t.scope, t.realTx = nil, nil
	return scope, realTx
}

func (t transaction) Commit() error {
	scope, realTx := t.take()
	if scope != nil {
		return scope.Commit(context.Background())
	}
	if t.Around != nil {
		defer realTx.Rollback() //nolint:errcheck // It matters only if Around did not commit.
		return t.around("COMMIT", realTx.Commit)
	}
	return realTx.Commit()
}

func (t transaction) Rollback() error {
	scope, realTx := t.take()
	if scope != nil {
		return scope.Rollback(context.Background())
	}
	err := realTx.Rollback()
	if t.dropped {
		return ErrDropped
	}
	return err
}
