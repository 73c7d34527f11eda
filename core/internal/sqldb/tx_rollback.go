package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/sqlstore/driver"
)

// Rollback checks the mark and rolls back. It returns [dialect.ErrEnded], [ErrUnchecked],
// [timelimit.ErrExceeded] or nil. ctx must not end.
func (t *Tx) Rollback(ctx context.Context) error {
	if !t.startEnding() {
		return t.timeLimitErr
	}
	return t.rollBack(ctx, false)
}

// busyPatience is how long a rollback waits for a statement of an effect that is still running.
const busyPatience = 100 * time.Millisecond

// rollBack ends the transaction without committing, and reports whether the effect had ended
// it before. running means that the effect may be using it at this moment.
func (t *Tx) rollBack(ctx context.Context, running bool) error {
	// Of the drivers' transactions, only that of database/sql is safe for concurrent use.
	_, shareable := t.driver.(*SQLTx)
	var result rollbackResult
	switch {
	case t.driver == nil:
		result.clean = true
	case t.db.Traits.Embedded && (shareable || !running):
		result = t.inspectAndRollBack(ctx) // Nothing else could end it, so wait for that.
	case !running:
		result = t.rollBackWithin(ctx, t.db.Timeout)
	case shareable:
		result = t.rollBackWithin(ctx, busyPatience)
	}
	if t.pipeline != nil && t.pipeline.Ended() {
		result.state = dialect.Ended
	}
	t.finish(ctx, result.clean)

	switch {
	case result.state == dialect.Ended:
		return dialect.ErrEnded
	case result.state == dialect.Unknown && t.handedOut.Load():
		return t.askWitness(ctx)
	}
	return nil
}

// rollbackResult is how an orderly rollback went.
type rollbackResult struct {
	state dialect.TxState
	clean bool // The session has no transaction left.
}

// rollBackWithin gives up after patience, because some drivers' Rollback heeds no context.
func (t *Tx) rollBackWithin(ctx context.Context, patience time.Duration) rollbackResult {
	done := make(chan rollbackResult, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, t.db.Timeout)
		defer cancel()
		done <- t.inspectAndRollBack(ctx)
	}()
	select {
	case result := <-done:
		return result
	case <-time.After(patience):
		t.lateResult = done
		return rollbackResult{}
	}
}

func (t *Tx) inspectAndRollBack(ctx context.Context) rollbackResult {
	var result rollbackResult
	switch {
	case t.undone:
		result.state = dialect.Uncommitted
	case t.handedOut.Load():
		result.state = t.mark.Inspect(ctx, t)
	}
	err := t.driver.Rollback(ctx)
	if errors.Is(err, sql.ErrTxDone) {
		result.state = dialect.Ended // The effect called Commit or Rollback.
	}
	if result.state == dialect.Unreachable {
		result.state = dialect.Unknown
		// After a Rollback that has failed by itself, nothing uses the connection any more.
		canAskDriver := t.pgx != nil && err != nil && ctx.Err() == nil
		if canAskDriver && t.pgx.wasLostAfterEnding(t.place.Place) {
			result.state = dialect.Ended
		}
	}
	// A session that an effect has taken over is not trusted again.
	result.clean = err == nil && result.state != dialect.Ended
	return result
}

// askWitness looks, from another connection, for a row that the transaction wrote.
func (t *Tx) askWitness(ctx context.Context) error {
	witness := t.options.Witness
	if t.options.Claim == nil {
		witness = t.mark.Witness()
	}
	seen, err := t.db.exists(ctx, witness)
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrUnchecked, err)
	case seen:
		return dialect.ErrEnded
	}
	return nil
}

// CommittedEarly reports whether the transaction of the claim with that token left a witness
// that its effect had committed it. It is for a claim whose holder has died.
func (db *DB) CommittedEarly(ctx context.Context, x driver.Executor, token int64) (bool, error) {
	witness := db.Dialect.NewMark(dialect.Marking{Binder: db.binder, Token: token, OwnConn: true}).Witness()
	if witness.Query == "" || token < 0 {
		return false, nil
	}
	return HasRow(ctx, x, witness)
}

func (db *DB) exists(ctx context.Context, query driver.Statement) (found bool, err error) {
	if query.Query == "" {
		return false, nil
	}
	err = db.Step(ctx, FewTries, func(ctx context.Context) (err error) {
		found, err = HasRow(ctx, db.Urgent(), query)
		return err
	})
	return found, err
}

// cleanupTime limits each of the statements that tidy up after a transaction.
const cleanupTime = time.Second

// finish gives up the connection, the lease and the turn. Unless the session is known to be
// clean, it closes the connection, and has the server end the session as well: a server does
// not notice a closed connection while it runs a statement, or if the network has gone.
func (t *Tx) finish(ctx context.Context, clean bool) {
	db := t.db
	t.stopHeartbeat()
	t.stopWatch()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), min(db.Timeout, cleanupTime))
	defer cancel()
	if db.Traits.Embedded {
		clean = true
	}
	reusable := clean && t.conn != nil && t.mark.Clear(ctx, t.conn) == nil
	switch {
	case reusable:
		t.conn.Release()
	case t.conn != nil:
		t.conn.Discard()
	}
	if !clean {
		// If this fails, the lease runs out and another instance's sweep does it.
		_ = db.renewals.run(ctx, func(x driver.Executor) error {
			_, err := db.Dialect.Terminate(ctx, x, t.token)
			return err
		})
		go db.Sweep(ctx, nil) // It may have been waiting for a lock.
	}
	db.open.remove(t.token, clean && db.Traits.ReuseTokens)
	if !t.turnBegan.IsZero() {
		db.endTurn(ctx, max(time.Since(t.turnBegan), 1))
	}
}
