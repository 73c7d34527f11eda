package sqldb

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"testing"
	"testing/synctest"
	"time"
)

// slowConnector takes a fixed time to connect. Its connections can only be closed.
type slowConnector struct {
	sqldriver.Connector
	delay time.Duration
}

type idleConn struct{ sqldriver.Conn }

func (idleConn) Close() error { return nil }

func (c slowConnector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	select {
	case <-time.After(c.delay):
		return idleConn{}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func TestASpareConnectionTakesNoLongerThanConnecting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const delay = 900 * time.Millisecond
		db := sql.OpenDB(slowConnector{delay: delay})
		defer db.Close()
		db.SetMaxOpenConns(1)
		busy, err := db.Conn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		defer busy.Close()

		began := time.Now()
		spare, err := (&Pool{DB: db}).SpareConn(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if waited := time.Since(began); waited != delay {
			t.Errorf("on the fake clock it took %v, and connecting takes %v", waited, delay)
		}
		synctest.Wait() // The other attempts give up.
		spare.Release()
		if stats := db.Stats(); stats.MaxOpenConnections != 1 || stats.OpenConnections != 1 {
			t.Errorf("afterwards the pool has %d connections, and a limit of %d", stats.OpenConnections, stats.MaxOpenConnections)
		}
	})
}
