package sqldb

import (
	"context"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/safelog"
)

// onlyConnPatience is how long a transaction keeps the only connection of a pool to itself.
const onlyConnPatience = 100 * time.Millisecond

// watchOnlyConn keeps a pool of one connection from deadlocking, until stop is called.
//
// A larger pool always has a connection left beside its transactions. A pool of one does not, so
// an effect that also queries the pool would wait for its own transaction. Once the transaction
// has lasted a while, its connection is therefore taken out of the pool, which opens another.
//
// A second connection to an embedded database may be another database, or lack the first one's
// settings. There the store can only say what is wrong.
func (t *Tx) watchOnlyConn(ctx context.Context) (stop func()) {
	db := t.db
	if t.conn == nil || db.poolSize() != 1 {
		return func() {}
	}
	if db.Traits.Embedded {
		timer := time.AfterFunc(db.Timeout, func() {
			safelog.Logger(nil).WarnContext(ctx, "sqlstore: a transaction has held the pool's only connection for longer than the store's time-out; "+
				"an effect that also queries the pool waits for itself, so use sqlstore.Join or allow two connections")
		})
		return func() { timer.Stop() }
	}

	var detach sync.Once
	timer := time.AfterFunc(onlyConnPatience, func() { detach.Do(t.conn.Detach) })
	return func() {
		timer.Stop()
		detach.Do(func() {}) // It waits for a call that has begun, and prevents a later one.
	}
}
