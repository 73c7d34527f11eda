//go:build unix

package crashtests

import (
	"context"
	"database/sql"
	"net"
	"net/http"
	"sync/atomic"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// outagePath is where a server's [databaseLine] is switched.
const outagePath = "/outage"

// databaseLine carries a server's connections to PostgreSQL, and can go down. It is inside the
// server because a proxy would double the cost of every statement.
type databaseLine struct{ down atomic.Bool }

func (l *databaseLine) open(dsn string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if l.down.Load() {
			return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
		}
		conn, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return lineConn{conn, l}, nil
	}
	return stdlib.OpenDB(*config), nil
}

// ServeHTTP begins an outage for PUT, and ends it for any other method.
func (l *databaseLine) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	l.down.Store(r.Method == http.MethodPut)
}

// lineConn closes when a statement or a reply crosses it during an outage.
type lineConn struct {
	net.Conn
	line *databaseLine
}

func (c lineConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.line.down.Load() {
		c.Close()
		return c.Conn.Read(p)
	}
	return n, err
}

func (c lineConn) Write(p []byte) (int, error) {
	if c.line.down.Load() {
		c.Close()
	}
	return c.Conn.Write(p)
}
