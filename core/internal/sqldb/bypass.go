package sqldb

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/belay/belay/core/sqlstore/driver"
)

// bypass runs statements that must not wait for the program's own queries, however slow those
// are. It uses the pool, but if that stays full for a short while, it opens one spare connection
// beyond the pool's limit, and closes it as soon as nobody is waiting for it.
//
// A DB has two bypasses, so that a claim which waits for a row cannot hold up a renewal.
type bypass struct {
	db *DB
	// turn is held by the caller that uses spare, which is nil while it is closed.
	turn  chan struct{}
	spare driver.Conn

	mu      sync.Mutex
	callers int       // that hold turn or wait for it
	starved time.Time // when a caller last gave up waiting for the pool
}

func (b *bypass) init(db *DB) {
	b.db = db
	b.turn = make(chan struct{}, 1)
}

// Exec implements [driver.Executor].
func (b *bypass) Exec(ctx context.Context, query string, args ...any) (affected int64, err error) {
	err = b.run(ctx, func(x driver.Executor) (err error) {
		affected, err = x.Exec(ctx, query, args...)
		return err
	})
	return affected, err
}

// Query implements [driver.Executor].
func (b *bypass) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	return b.run(ctx, func(x driver.Executor) error { return x.Query(ctx, each, query, args...) })
}

// run calls use with the pool itself if that has room for every caller, since only there are
// statements prepared. Otherwise it calls use with one connection.
func (b *bypass) run(ctx context.Context, use func(driver.Executor) error) error {
	db := b.db
	poolWillDo := !db.canOpenSpare() || db.connector.InUse()+int(db.Callers.Load()) < db.poolSize()
	if poolWillDo {
		return db.Classified(use(db.Pool))
	}
	return db.Classified(b.withConn(ctx, func(conn driver.Conn) error { return use(conn) }))
}

// canOpenSpare is false for an embedded database with one connection, which may be the whole
// database, and for a pool with no limit, which needs no spare.
func (db *DB) canOpenSpare() bool {
	size := db.poolSize()
	return db.connector != nil && size > 0 && (size > 1 || !db.Traits.Embedded)
}

// errNoConn means that a bypass has waited long enough for a connection of one kind.
var errNoConn = errors.New("no connection is free")

// withConn tries the pool and the spare connection in turn, until it gets one of them.
func (b *bypass) withConn(ctx context.Context, use func(driver.Conn) error) error {
	patience := min(max(b.db.Lease/10, 10*time.Millisecond), 250*time.Millisecond)
	if b.isStillStarved(4 * patience) {
		if err := b.withSpare(ctx, patience, use); !errors.Is(err, errNoConn) {
			return err
		}
	}
	for {
		conn, err := b.pooled(ctx, patience)
		if err == nil {
			defer conn.Release()
			return use(conn)
		}
		if !errors.Is(err, errNoConn) {
			return err
		}
		b.noteStarved()
		if err := b.withSpare(ctx, patience, use); !errors.Is(err, errNoConn) {
			return err
		}
	}
}

func (b *bypass) noteStarved() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.starved = time.Now()
}

// isStillStarved reports whether the pool is full, and a caller has lately waited for it in vain.
// A claim can take several statements, and would use up its lease if each had to find that out.
func (b *bypass) isStillStarved(lately time.Duration) bool {
	b.mu.Lock()
	starved := b.starved
	b.mu.Unlock()
	return time.Since(starved) < lately && b.db.connector.InUse() >= b.db.poolSize()
}

// pooled takes a connection from the pool, unless the pool is full after patience.
func (b *bypass) pooled(ctx context.Context, patience time.Duration) (driver.Conn, error) {
	db := b.db
	if !db.canOpenSpare() {
		return db.connector.Conn(ctx)
	}
	waiting, giveUp := context.WithCancel(ctx)
	defer giveUp()
	stop := every(patience, func() {
		if db.connector.InUse() >= db.poolSize() {
			giveUp()
		}
	})
	defer stop()
	conn, err := db.connector.Conn(waiting)
	if err != nil && waiting.Err() != nil && ctx.Err() == nil {
		return nil, errNoConn
	}
	return conn, err
}

func (b *bypass) withSpare(ctx context.Context, patience time.Duration, use func(driver.Conn) error) error {
	b.mu.Lock()
	b.callers++
	b.mu.Unlock()
	defer b.leave()
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-time.After(patience):
		return errNoConn
	case <-ctx.Done():
		return ctx.Err()
	}

	if b.spare == nil {
		spare, err := b.db.connector.SpareConn(ctx)
		if err != nil {
			return errNoConn // The server may have no room, and the pool may soon have some.
		}
		b.spare = spare
	}
	err := use(b.spare)
	if err != nil { // The connection may be broken.
		b.spare.Release()
		b.spare = nil
	}
	return err
}

// leave closes the spare connection behind its last caller.
func (b *bypass) leave() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.callers--
	if b.callers == 0 && b.spare != nil {
		b.spare.Release()
		b.spare = nil
	}
}

// every calls f after each interval, until stop is called. It needs no goroutine before the
// first call, which most users never reach. stop does not wait for a call that has begun.
func every(interval time.Duration, f func()) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	stopped := false
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(interval, func() {
		began := time.Now()
		f()
		mu.Lock()
		defer mu.Unlock()
		if !stopped {
			timer.Reset(interval - time.Since(began))
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		stopped = true
		timer.Stop()
	}
}

// HasSpare reports whether [DB.Urgent] gets a connection while the caller holds the pool's last.
func (db *DB) HasSpare() bool { return db.canOpenSpare() || db.poolSize() != 1 }
