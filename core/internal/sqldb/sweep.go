package sqldb

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/safelog"
	"github.com/belay/belay/core/sqlstore/driver"
)

// An instance that is paused, or whose network has gone, leaves its transactions open, and
// the server keeps their locks for hours. So a transaction has a lease, as a key does, which
// its instance renews. An instance that may be waiting for a lock sweeps: it looks for
// transactions whose lease has run out, and ends their sessions.

// sweeper keeps sweeps few.
type sweeper struct {
	mu                   sync.Mutex // held during a sweep
	swept, failureLogged time.Time
}

// sweepInterval is how long a claim or a transaction takes before it may be waiting for a lock.
func (db *DB) sweepInterval() time.Duration { return min(db.Lease/3, time.Second) }

// leeway is how late a renewal may be before its transaction is ended. An instance that is only
// slow loses more by that than the others lose by waiting.
func (db *DB) leeway() time.Duration { return max(db.Lease/2, 400*time.Millisecond) }

func (db *DB) canSweep() bool { return db.connector != nil && !db.Traits.Embedded }

// SweepWhileWaiting sweeps from time to time, until stop is called. It is for a claim of key.
func (db *DB) SweepWhileWaiting(ctx context.Context, key []byte) (stop func()) {
	if !db.canSweep() {
		return func() {}
	}
	return every(db.sweepInterval(), func() { db.Sweep(ctx, key) })
}

// Sweep ends the transactions of instances that have stopped renewing their leases. key is
// one that such a transaction may have locked, or nil. It uses only the values of ctx.
func (db *DB) Sweep(ctx context.Context, key []byte) {
	s := &db.sweeper
	if !db.canSweep() || !s.mu.TryLock() {
		return
	}
	defer s.mu.Unlock()
	if key == nil && time.Since(s.swept) < db.sweepInterval()/2 {
		return
	}
	s.swept = time.Now()
	// A sweep can take the spare connection, so it must end in time for the next renewal.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(db.Timeout, max(db.Lease/3, time.Second)))
	defer cancel()
	_ = db.renewals.withConn(ctx, func(conn driver.Conn) error { // If this fails, the next one may not.
		tokens, err := db.abandoned(ctx, conn, key)
		for _, token := range tokens {
			db.terminate(ctx, conn, token)
		}
		return err
	})
}

// abandoned returns the tokens of other instances' transactions whose lease has run out.
func (db *DB) abandoned(ctx context.Context, conn driver.Conn, key []byte) ([]int64, error) {
	tokens, err := db.Dialect.Overdue(ctx, conn, db.binder, key)
	tokens = slices.DeleteFunc(tokens, db.open.has)
	if err != nil || len(tokens) == 0 {
		return nil, err
	}
	args := []any{db.leeway().Milliseconds()}
	for _, token := range tokens {
		args = append(args, token)
	}
	renewed := "SELECT holder FROM belay_leases WHERE lease_until >= {now} - ? AND holder IN " + dialect.Placeholders(len(tokens))
	err = conn.Query(ctx, func(r driver.Row) error {
		var alive int64
		err := r.Scan(&alive)
		tokens = slices.DeleteFunc(tokens, func(token int64) bool { return token == alive })
		return err
	}, db.Bind(renewed), args...)
	if err != nil {
		return nil, err
	}
	return tokens, nil
}

func (db *DB) terminate(ctx context.Context, conn driver.Conn, token int64) {
	ended, err := db.Dialect.Terminate(ctx, conn, token)
	switch {
	case ended:
		safelog.Logger(nil).WarnContext(ctx, "sqlstore: ended the transaction of an instance that had stopped renewing its lease")
	case err != nil && ctx.Err() == nil && time.Since(db.sweeper.failureLogged) > time.Minute:
		db.sweeper.failureLogged = time.Now()
		safelog.Logger(nil).ErrorContext(ctx, "sqlstore: cannot end the transaction of an instance that has stopped renewing its lease; its locks stay", "error", err)
	}
}

// openTransactions has the tokens of this store's transactions.
type openTransactions struct {
	mu     sync.Mutex
	tokens map[int64]bool
	free   []int64 // of transactions that are known to have ended
}

// add returns the token for a new transaction: one that was used before if reuse is true, and
// otherwise the caller's own.
func (o *openTransactions) add(own int64, reuse bool) int64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	token := own
	if last := len(o.free) - 1; last >= 0 {
		token = o.free[last]
		o.free = o.free[:last]
	} else if reuse {
		token = NewToken()
	}
	if o.tokens == nil {
		o.tokens = make(map[int64]bool)
	}
	o.tokens[token] = true
	return token
}

func (o *openTransactions) remove(token int64, reuse bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.tokens, token)
	if reuse {
		o.free = append(o.free, token)
	}
}

func (o *openTransactions) has(token int64) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.tokens[token]
}

// NewToken returns a name for a claim or a transaction. It is not negative.
func NewToken() int64 { return rand.Int64() } //nolint:gosec // Distinct, not secret.
