package driver

import (
	"context"
	"database/sql"
	"errors"
)

// Connector is a [Pool] that can also lend single connections. A store on a pool that is
// not a Connector cannot migrate, its leases depend on the pool having room, and other
// instances do not end its transactions when it stops responding.
type Connector interface {
	// Conn takes a connection from the pool, and waits for one if it must.
	Conn(ctx context.Context) (Conn, error)
	// SpareConn opens a connection beyond the pool's limit. It closes when it is released.
	SpareConn(ctx context.Context) (Conn, error)
	// InUse returns how many of the pool's connections are taken.
	InUse() int
}

// Conn is one connection. Its statements commit by themselves.
type Conn interface {
	Executor
	// Begin starts a transaction, which outlives ctx. Unlike one that a [Pool] began, the
	// transaction does not give the connection up when it ends.
	Begin(ctx context.Context, level sql.IsolationLevel) (Tx, error)
	// Detach stops counting the connection against the pool's limit, so that the pool can serve
	// a caller who is waiting. It does not wait, and is safe while another goroutine is using the
	// connection. It is called at most once, before Release or Discard, and never on a spare.
	Detach()
	// Release gives the connection back. It must have no transaction.
	Release()
	// Discard closes the connection in place of Release. It does not wait, and is safe
	// while another goroutine is using the connection.
	Discard()
}

// Statement is a query and its arguments.
type Statement struct {
	Query string
	Args  []any
}

// ErrNoReply means that statements were sent, and the connection failed before their results came.
var ErrNoReply = errors.New("the server did not reply")

// Pipeliner is a [Conn] to PostgreSQL that can send several statements in one round trip.
type Pipeliner interface {
	// BeginWith is Begin followed by first, for each of whose rows it calls each. If each is
	// nil, first has no arguments, and can be several statements. If it fails, no
	// transaction is left open.
	BeginWith(ctx context.Context, level sql.IsolationLevel, first Statement, each func(Row) error) (Tx, error)
	// CommitAfter runs last in the connection's transaction, and commits it if all succeed.
	// It returns how many did. If that is fewer than all, the transaction is still to be
	// rolled back, unless the error is [ErrNoReply].
	CommitAfter(ctx context.Context, last []Statement) (succeeded int, err error)
	// Ended reports whether the effect is known to have ended the connection's transaction.
	// It is safe while another goroutine is using the connection.
	Ended() bool
}
