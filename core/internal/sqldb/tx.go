package sqldb

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/timelimit"
	"github.com/belay/belay/core/sqlstore/driver"
)

// TxOptions describes a transaction to [DB.Begin].
type TxOptions struct {
	// Token is from [NewToken]. For a key's transaction it is that of the key's claim.
	Token int64
	// Renewed means that the caller renews the lease of Token.
	Renewed bool
	// Table is the [dialect.Place].Table in which the key was claimed, or 0.
	Table int64
	// Background has the values for what the transaction does on other goroutines. Nil means the
	// context of [DB.Begin], which can be that of one statement.
	Background context.Context

	// TimeLimit, unless it is zero, is when the effect must have returned. The transaction is
	// rolled back [timelimit.Grace] later.
	TimeLimit time.Time
	// AtTimeLimit, unless it is nil, is then called in place of that rollback, on another
	// goroutine. It must call rollback once.
	AtTimeLimit func(rollback func())

	// Claim, unless it is nil, claims a key as the transaction's first statement, by
	// [dialect.Dialect.InsertClaim]. It returns the table that it used. It can be called again
	// in a new transaction. If it does not win the key, the transaction is rolled back.
	Claim func(ctx context.Context, tx *Tx) (won bool, table int64, err error)
	// Witness goes with Claim. It is a bound query that has a row if the claim is committed.
	Witness driver.Statement
}

// Tx is a marked transaction. It ends with one call of [Tx.Commit] or [Tx.Rollback], which
// may find that its time limit has ended it already.
//
// Tx is the [driver.Executor] for the store's own statements, which go through [Tx.Bind].
type Tx struct {
	db      *DB
	options TxOptions
	token   int64 // of the mark
	place   *place
	mark    dialect.Mark

	conn     driver.Conn      // nil if the pool is not a driver.Connector
	pipeline driver.Pipeliner // conn, if it is one
	pgx      *pgxConn         // what is behind conn, if that is pgx through database/sql
	driver   driver.Tx        // nil until BEGIN has been sent

	turnBegan     time.Time // zero until the transaction is the caller's
	stopHeartbeat func()
	stopWatch     func() // from watchOnlyConn
	timeLimit     *time.Timer

	handedOut atomic.Bool // whether the effect has been given driver
	undone    bool        // whether CommitClaim has discarded the effect's writes
	ending    atomic.Int32
	// timedOut is closed once the time limit has ended it, with the result in timeLimitErr.
	timedOut     chan struct{}
	timeLimitErr error
	// lateResult, unless it is nil, has the result of a rollback that the time limit did not wait for.
	lateResult <-chan rollbackResult
}

// Who is ending a [Tx]. Only one of them does.
const (
	notEnding int32 = iota
	endingByCaller
	endingByTimeLimit
)

// Begin waits for a turn, and begins a transaction. It returns nil and no error if
// options.Claim did not win its key. If too many callers are waiting, the error is an
// [*OverloadError].
func (db *DB) Begin(ctx context.Context, options TxOptions) (*Tx, error) {
	if err := db.admit(ctx, options.TimeLimit); err != nil {
		return nil, err
	}
	turnBegan := time.Now()
	if options.Background == nil {
		options.Background = ctx
	}
	var t *Tx
	err := db.Step(ctx, FewTries, func(ctx context.Context) (err error) {
		t, err = db.tryBegin(ctx, options)
		return err
	})
	if t == nil {
		db.endTurn(ctx, 0)
		return nil, err
	}
	t.turnBegan = turnBegan
	if !options.TimeLimit.IsZero() {
		t.timedOut = make(chan struct{})
		t.timeLimit = time.AfterFunc(time.Until(options.TimeLimit)+timelimit.Grace, func() {
			t.endAtTimeLimit(context.WithoutCancel(t.options.Background))
		})
	}
	return t, nil
}

// Overload returns the error with which [DB.Begin] would now refuse ctx at once, or nil.
func (db *DB) Overload(ctx context.Context) error {
	limit := db.turnLimit()
	if limit == 0 {
		return nil
	}
	finishBy, _ := ctx.Deadline()
	return db.turns.refusal(limit, finishBy, db.Timeout)
}

func (db *DB) admit(ctx context.Context, timeLimit time.Time) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	finishBy, _ := ctx.Deadline()
	if !timeLimit.IsZero() {
		if time.Since(timeLimit) >= timelimit.Grace {
			return timelimit.ErrExceeded
		}
		if finishBy.IsZero() || timeLimit.Before(finishBy) {
			finishBy = timeLimit
		}
	}
	if limit := db.turnLimit(); limit > 0 {
		return db.turns.forTransaction(ctx, limit, finishBy, db.Timeout)
	}
	return nil
}

func (db *DB) tryBegin(ctx context.Context, options TxOptions) (*Tx, error) {
	t := &Tx{db: db, options: options}
	if err := t.connect(ctx); err != nil {
		return nil, err
	}
	t.token = db.open.add(options.Token, db.Traits.ReuseTokens)
	marking := t.marking()
	if conn, ok := t.conn.(*poolConn); ok {
		marking.DriverConn = conn.driverConn()
		t.pgx = pgxBehind(conn.conn, marking.DriverConn)
	}
	t.mark = db.Dialect.NewMark(marking)
	t.stopHeartbeat = t.startHeartbeat(options.Background)
	t.stopWatch = t.watchOnlyConn(options.Background)

	won := true
	err := t.setMark(ctx)
	if err == nil && options.Claim != nil {
		var table int64
		won, table, err = options.Claim(ctx, t)
		if err == nil && won && t.place == nil {
			t.place, err = db.locate(ctx, t, table)
		}
	}
	if err != nil || !won {
		_ = t.Rollback(context.WithoutCancel(ctx)) // The effect has not run, so there is nothing to find.
		return nil, err
	}
	return t, nil
}

// connect takes the transaction's connection, and finds its place unless the claim will.
func (t *Tx) connect(ctx context.Context) (err error) {
	db := t.db
	if pool, ok := db.Pool.(*Pool); ok {
		if _, err := pool.prepare(ctx); err != nil {
			return err
		}
	}
	var session driver.Executor = db.Pool
	if db.connector != nil {
		t.conn, err = db.connector.Conn(ctx)
		if err != nil {
			return err
		}
		session = t.conn
		t.pipeline, _ = t.conn.(driver.Pipeliner)
	}
	if t.options.Claim != nil && db.Traits.SearchPath {
		return nil
	}
	t.place, err = db.locate(ctx, session, t.options.Table)
	if err != nil && t.conn != nil {
		t.conn.Release()
	}
	return err
}

func (t *Tx) marking() dialect.Marking {
	m := dialect.Marking{Binder: t.db.binder, Token: t.token, Claims: t.options.Claim != nil, OwnConn: t.conn != nil, Pipelined: t.pipeline != nil}
	if t.place != nil {
		m.Place = t.place.Place
	}
	if t.db.canSweep() {
		m.Lease = t.db.Lease + t.db.leeway()
	}
	return m
}

// startHeartbeat renews the transaction's lease once it has lasted a while, and sweeps in case that is
// because it waits for a lock.
func (t *Tx) startHeartbeat(ctx context.Context) (stop func()) {
	db := t.db
	if !db.canSweep() {
		return func() {}
	}
	renewed := time.Now()
	ownLease := !t.options.Renewed || t.token != t.options.Token
	return every(db.sweepInterval(), func() {
		asked := time.Now()
		if ownLease && asked.Sub(renewed) >= db.Lease/4 {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), db.Lease/2)
			defer cancel()
			if db.Renew(ctx, t.token, nil) == nil {
				renewed = asked
			}
		}
		go db.Sweep(ctx, nil) // The next renewal does not wait for it.
	})
}

func (t *Tx) setMark(ctx context.Context) error {
	for _, statement := range t.mark.Set() {
		if _, err := t.Exec(ctx, statement.Query, statement.Args...); err != nil {
			return err
		}
	}
	return nil
}

// begin sends BEGIN by itself, unless it has been sent.
func (t *Tx) begin(ctx context.Context) (err error) {
	switch {
	case t.driver != nil:
	case t.conn != nil:
		t.driver, err = t.conn.Begin(ctx, t.db.Isolation)
	default:
		t.driver, err = t.db.Pool.Begin(ctx, t.db.Isolation)
	}
	return err
}

// Exec implements [driver.Executor]. BEGIN goes with the first statement.
func (t *Tx) Exec(ctx context.Context, query string, args ...any) (affected int64, err error) {
	if t.driver == nil && t.pipeline != nil && len(args) == 0 {
		t.driver, err = t.pipeline.BeginWith(ctx, t.db.Isolation, driver.Statement{Query: query}, nil)
		return 0, t.db.Classified(err)
	}
	if err := t.begin(ctx); err != nil {
		return 0, t.db.Classified(err)
	}
	affected, err = t.driver.Exec(ctx, query, args...)
	return affected, t.db.Classified(err)
}

// Query implements [driver.Executor].
func (t *Tx) Query(ctx context.Context, each func(driver.Row) error, query string, args ...any) (err error) {
	if t.driver == nil && t.pipeline != nil {
		t.driver, err = t.pipeline.BeginWith(ctx, t.db.Isolation, driver.Statement{Query: query, Args: args}, each)
		return t.db.Classified(err)
	}
	if err := t.begin(ctx); err != nil {
		return t.db.Classified(err)
	}
	return t.db.Classified(t.driver.Query(ctx, each, query, args...))
}

// Bind is [DB.Bind] with the tables' schema spelt out, as the effect may change the search path.
func (t *Tx) Bind(query string) string {
	if t.place == nil {
		return t.db.Bind(query)
	}
	return t.place.binder.Bind(query)
}

// ClaimArgs is [dialect.Mark.ClaimArgs].
func (t *Tx) ClaimArgs(lock int64) []any { return t.mark.ClaimArgs(lock) }

// HandOut returns the driver's transaction, for the effect. Calls must not overlap.
func (t *Tx) HandOut(ctx context.Context) (driver.Tx, error) {
	if t.ending.Load() == endingByTimeLimit {
		return nil, timelimit.ErrExceeded
	}
	if t.handedOut.Load() {
		return t.driver, nil
	}
	checkpoint := t.mark.Checkpoint()
	if t.options.Claim != nil && checkpoint != "" {
		if _, err := t.Exec(ctx, checkpoint); err != nil {
			return nil, err
		}
	}
	t.handedOut.Store(true)
	return t.driver, nil
}

// HandedOut reports whether the effect has been given the transaction.
func (t *Tx) HandedOut() bool { return t.handedOut.Load() }
