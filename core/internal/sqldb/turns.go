package sqldb

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/belay/belay/core/sqlstore/driver"
)

// turns limits how many transactions a Store has open, so that effects cannot take
// every connection and starve the renewals of their own leases.
//
// On SQLite there is one turn, and every write takes it: the database has one writer,
// and its own way to wait is to poll. A renewal does not wait, as nobody can take a key
// over meanwhile. It is owed, and made before the turn passes on.
type turns struct {
	once  sync.Once
	taken chan struct{} // nil if there is no limit

	mu   sync.Mutex
	owed map[int64]bool // holders' tokens
}

// taken reads the pool's limit at first use, since programs often set it after New.
func (db *DB) taken() chan struct{} {
	db.turns.once.Do(func() {
		switch n := db.Pool.MaxConns(); {
		case db.Traits.SingleWriter:
			db.turns.taken, db.turns.owed = make(chan struct{}, 1), make(map[int64]bool)
		case n > 1 && !db.SingleTx:
			db.turns.taken = make(chan struct{}, n-1)
		case n > 0:
			db.turns.taken = make(chan struct{}, n)
		}
	})
	return db.turns.taken
}

func (db *DB) TakeTurn(ctx context.Context) error {
	if db.taken() == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	select {
	case db.taken() <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// TurnOrDefer takes SQLite's turn if it is free, and otherwise owes token a renewal.
func (db *DB) TurnOrDefer(token int64) bool {
	db.turns.mu.Lock()
	defer db.turns.mu.Unlock()
	select {
	case db.taken() <- struct{}{}:
		return true
	default:
		db.turns.owed[token] = true
		return false
	}
}

// RenewalDeferred reports whether token has a renewal that waits for the turn.
func (db *DB) RenewalDeferred(token int64) bool {
	t := &db.turns
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.owed[token]
}

func (db *DB) EndTurn(ctx context.Context) {
	if db.taken() == nil {
		return
	}
	t := &db.turns
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.owed) > 0 {
		tokens := slices.Collect(maps.Keys(t.owed))
		t.mu.Unlock()
		for _, token := range tokens {
			// If this fails, the lease runs out as it would have, and the fence holds.
			_ = db.Step(context.WithoutCancel(ctx), 1, func(ctx context.Context) error {
				return db.Extend(ctx, token)
			})
		}
		t.mu.Lock()
		for _, token := range tokens {
			delete(t.owed, token)
		}
	}
	<-t.taken
}

// autocommit is the pool, with SQLite's writes in turn.
type autocommit struct{ *DB }

func (a autocommit) Exec(ctx context.Context, query string, args ...any) (int64, error) {
	if a.Traits.SingleWriter {
		if err := a.TakeTurn(ctx); err != nil {
			return 0, err
		}
		defer a.EndTurn(ctx)
	}
	return a.Pool.Exec(ctx, query, args...)
}

func (a autocommit) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	return a.Pool.Query(ctx, each, query, args...)
}

// Autocommit returns the pool, with a single writer's statements in turn.
func (db *DB) Autocommit() driver.Executor { return autocommit{db} }

// Extend starts the lease of token again.
func (db *DB) Extend(ctx context.Context, token int64) error {
	query := "INSERT INTO belay_leases (holder, lease_until) VALUES (?, {now} + ?)" + db.Dialect.OrUpdate("holder", "lease_until")
	_, err := db.Pool.Exec(ctx, db.Bind(query), token, Millis(db.Lease))
	return err
}
