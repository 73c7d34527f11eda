package driver

import (
	"context"
	"database/sql"
)

// Connector is a [Pool] that can also lend single connections. A store on a pool that is
// not a Connector cannot migrate, and its leases depend on the pool having room.
type Connector interface {
	// Conn takes a connection from the pool, and waits for one if it must.
	Conn(ctx context.Context) (Conn, error)
}

// Conn is one connection. Its statements commit by themselves.
type Conn interface {
	Executor
	// Begin starts a transaction, which outlives ctx. Unlike one that a [Pool] began, the
	// transaction does not give the connection up when it ends.
	Begin(ctx context.Context, level sql.IsolationLevel) (Tx, error)
	// Release gives the connection back. It must have no transaction.
	Release()
	// Discard closes the connection in place of Release. It does not wait, and is safe
	// while another goroutine is using the connection.
	Discard()
}
