package sqldb

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/core/sqlstore/driver"
)

// turnLimit returns how many transactions may be open at once, or 0 for any number. One
// connection is left over, so that an effect which also reads through the pool can go on.
func (db *DB) turnLimit() int {
	switch size := db.poolSize(); {
	case db.Traits.SingleWriter:
		return 1 // The database's own way to wait is to poll.
	case size > 1:
		return size - 1
	default:
		return size
	}
}

// Autocommit returns the pool, with a single writer's statements in turn.
func (db *DB) Autocommit() driver.Executor { return inTurn{db, db.Pool} }

// Urgent is [DB.Autocommit] for statements that claim or settle a key. They get a connection
// even when the program's own queries have taken all of the pool's.
func (db *DB) Urgent() driver.Executor { return inTurn{db, &db.urgent} }

// inTurn makes each write wait for the turn, where the database has a single writer.
type inTurn struct {
	db *DB
	driver.Executor
}

func (x inTurn) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	if x.db.Traits.SingleWriter {
		if err := x.db.turns.forStatement(ctx); err != nil {
			return 0, err
		}
		defer x.db.endTurn(ctx, 0)
	}
	return x.Executor.Exec(ctx, query, args...)
}

// deferredRenewals are those that found a single writer's turn taken. They do not wait, as
// nobody can take a key over while the database is locked. They are made before the turn
// passes on.
type deferredRenewals struct {
	mu     sync.Mutex
	tokens map[int64]bool
}

// Renew starts the lease of token again, and then calls check, unless that is nil, on the
// same connection. If the renewal has to be deferred, it calls nothing.
func (db *DB) Renew(ctx context.Context, token int64, check func(driver.Executor) error) error {
	if db.Traits.SingleWriter {
		if !db.turnOrDefer(token) {
			return nil
		}
		defer db.endTurn(ctx, 0)
	}
	return db.extend(ctx, token, check)
}

func (db *DB) extend(ctx context.Context, token int64, check func(driver.Executor) error) error {
	query := "INSERT INTO belay_leases (holder, lease_until) VALUES (?, {now} + ?)" + db.Dialect.OrUpdate("holder", "lease_until")
	return db.renewals.run(ctx, func(x driver.Executor) error {
		_, err := x.Exec(ctx, db.Bind(query), token, Millis(db.Lease))
		if err != nil || check == nil {
			return err
		}
		return check(x)
	})
}

func (db *DB) turnOrDefer(token int64) bool {
	d := &db.deferred
	d.mu.Lock()
	defer d.mu.Unlock()
	if db.turns.tryForStatement() {
		return true
	}
	if d.tokens == nil {
		d.tokens = make(map[int64]bool)
	}
	d.tokens[token] = true
	return false
}

// RenewalDeferred reports whether token has a renewal that waits for the turn.
func (db *DB) RenewalDeferred(token int64) bool {
	db.deferred.mu.Lock()
	defer db.deferred.mu.Unlock()
	return db.deferred.tokens[token]
}

// endTurn makes the deferred renewals, and passes the turn on. held is how long a
// transaction had it, or zero.
func (db *DB) endTurn(ctx context.Context, held time.Duration) {
	limit := db.turnLimit()
	if limit == 0 {
		return
	}
	d := &db.deferred
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.tokens) > 0 {
		tokens := slices.Collect(maps.Keys(d.tokens))
		d.mu.Unlock()
		for _, token := range tokens {
			// If this fails, the lease runs out as it would have, and the fence holds.
			_ = db.Step(context.WithoutCancel(ctx), 1, func(ctx context.Context) error { return db.extend(ctx, token, nil) })
		}
		d.mu.Lock()
		for _, token := range tokens {
			delete(d.tokens, token)
		}
	}
	db.turns.give(limit, held)
}
