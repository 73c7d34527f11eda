package sqldb

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/belay/belay/core/sqlstore/driver"
)

// lane runs statements that must not wait for the program's own queries, however slow those
// are. It uses the pool, but if that stays full for a short while, it opens one spare connection
// beyond the pool's limit, and closes it as soon as nobody is waiting for it.
//
// A DB has two lanes, so that a claim which waits for a row cannot hold up a renewal.
type lane struct {
	db *DB
	// turn is held by the caller that uses spare, which is nil while it is closed.
	turn  chan struct{}
	spare driver.Conn

	mu      sync.Mutex
	callers int // that hold turn or wait for it
}

func (l *lane) init(db *DB) {
	l.db = db
	l.turn = make(chan struct{}, 1)
}

// Exec implements [driver.Executor].
func (l *lane) Exec(ctx context.Context, query string, args ...any) (affected int64, err error) {
	err = l.run(ctx, func(x driver.Executor) (err error) {
		affected, err = x.Exec(ctx, query, args...)
		return err
	})
	return affected, err
}

// Query implements [driver.Executor].
func (l *lane) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) error {
	return l.run(ctx, func(x driver.Executor) error { return x.Query(ctx, each, query, args...) })
}

// run calls use with the pool itself if that has room for every caller, since only there are
// statements prepared. Otherwise it calls use with one connection.
func (l *lane) run(ctx context.Context, use func(driver.Executor) error) error {
	db := l.db
	if !db.canOpenSpare() || db.connector.InUse()+int(db.Callers.Load()) < db.poolSize() {
		return db.Classified(use(db.Pool))
	}
	return db.Classified(l.withConn(ctx, func(conn driver.Conn) error { return use(conn) }))
}

// canOpenSpare is false for an embedded database with one connection, which may be the whole
// database, and for a pool with no limit, which needs no spare.
func (db *DB) canOpenSpare() bool {
	size := db.poolSize()
	return db.connector != nil && size > 0 && (size > 1 || !db.Traits.Embedded)
}

// errNoConn means that a lane has waited long enough for a connection of one kind.
var errNoConn = errors.New("no connection is free")

// withConn tries the pool and the spare connection in turn, until it gets one of them.
func (l *lane) withConn(ctx context.Context, use func(driver.Conn) error) error {
	patience := min(max(l.db.Lease/10, 10*time.Millisecond), 250*time.Millisecond)
	for {
		conn, err := l.pooled(ctx, patience)
		if err == nil {
			defer conn.Release()
			return use(conn)
		}
		if !errors.Is(err, errNoConn) {
			return err
		}
		if err := l.withSpare(ctx, patience, use); !errors.Is(err, errNoConn) {
			return err
		}
	}
}

// pooled takes a connection from the pool, unless the pool is full after patience.
func (l *lane) pooled(ctx context.Context, patience time.Duration) (driver.Conn, error) {
	db := l.db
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

func (l *lane) withSpare(ctx context.Context, patience time.Duration, use func(driver.Conn) error) error {
	l.mu.Lock()
	l.callers++
	l.mu.Unlock()
	defer l.leave()
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-time.After(patience):
		return errNoConn
	case <-ctx.Done():
		return ctx.Err()
	}

	if l.spare == nil {
		spare, err := l.db.connector.SpareConn(ctx)
		if err != nil {
			return errNoConn // The server may have no room, and the pool may soon have some.
		}
		l.spare = spare
	}
	err := use(l.spare)
	if err != nil { // The connection may be broken.
		l.spare.Release()
		l.spare = nil
	}
	return err
}

// leave closes the spare connection behind its last caller.
func (l *lane) leave() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.callers--
	if l.callers == 0 && l.spare != nil {
		l.spare.Release()
		l.spare = nil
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
