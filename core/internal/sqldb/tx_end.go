package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqlerr"
	"github.com/belay/belay/core/internal/timelimit"
	"github.com/belay/belay/core/sqlstore/driver"
)

var (
	// ErrRefused means that a transaction was not committed because of what its effect did.
	ErrRefused = errors.New("sqlstore: the effect's transaction cannot commit")
	// ErrUnchecked means that a transaction has been given up, but the database could not be
	// asked whether the effect had committed some of it.
	ErrUnchecked = errors.New("the transaction could not be checked")
)

// Commit checks the mark, runs fence unless it is zero, and commits. The transaction ends in
// any case. ctx must not end: Commit sets its own time limits.
//
// If the error is [dialect.ErrEnded], [ErrUnchecked] or [ErrInDoubt], some or all of the
// effect's writes may have been kept. After any other, none was. [dialect.ErrFenced],
// [ErrRefused] and [timelimit.ErrExceeded] say why; the rest are the database's failures.
func (t *Tx) Commit(ctx context.Context, fence dialect.Fence) error {
	if !t.startEnding() {
		return t.overrunErr
	}
	return t.commit(ctx, fence)
}

// CommitClaim is [Tx.Commit] without the effect's writes, for a transaction that claimed a
// key. The key stays locked throughout, so that no duplicate which is waiting can run before
// fence has settled the record. lock is a hash of the key.
func (t *Tx) CommitClaim(ctx context.Context, lock int64, fence dialect.Fence) error {
	if !t.startEnding() {
		return t.overrunErr
	}
	if !t.handedOut.Load() {
		return t.commit(ctx, fence)
	}
	limited, cancel := context.WithTimeout(ctx, t.db.Timeout)
	defer cancel()
	err := t.run(limited, t.mark.Undo(lock))
	t.undone = err == nil
	if err == nil && t.mark.Checkpoint() == "" {
		_, _, err = t.options.Claim(limited, t) // If it loses, the fence does not match.
	}
	if err != nil {
		return t.giveUp(ctx, err)
	}
	return t.commit(ctx, fence)
}

// Rollback checks the mark and rolls back. It returns [dialect.ErrEnded], [ErrUnchecked],
// [timelimit.ErrExceeded] or nil. ctx must not end.
func (t *Tx) Rollback(ctx context.Context) error {
	if !t.startEnding() {
		return t.overrunErr
	}
	return t.rollBack(ctx, false)
}

// Last runs statements of the store's own once the effect has returned, before [Tx.Commit] or
// [Tx.Rollback]. From then on the time limit does not apply.
func (t *Tx) Last(ctx context.Context, statements func(context.Context) error) error {
	if !t.startEnding() {
		return t.overrunErr
	}
	ctx, cancel := context.WithTimeout(ctx, t.db.Timeout)
	defer cancel()
	// After the effect has ended the transaction, they would commit by themselves.
	if check := t.mark.Check(); check.Query != "" {
		if err := t.run(ctx, check); err != nil {
			return refusedIfEffectsFault(err)
		}
	}
	return refusedIfEffectsFault(statements(ctx))
}

// startEnding returns false if the time limit came first, once that has ended the transaction.
func (t *Tx) startEnding() bool {
	t.ending.CompareAndSwap(notEnding, endingByCaller)
	if t.ending.Load() == endingByTimeLimit {
		<-t.overrun
		t.collectLateResult()
		return false
	}
	if t.timeLimit != nil {
		t.timeLimit.Stop()
	}
	return true
}

// collectLateResult learns what the rollback at the time limit found, if it had to wait for one of
// the effect's statements. The effect has returned by now, so that wait is over.
func (t *Tx) collectLateResult() {
	if t.lateResult == nil {
		return
	}
	select {
	case result := <-t.lateResult:
		if result.finding == dialect.Ended {
			t.overrunErr = fmt.Errorf("%w: %w", dialect.ErrEnded, timelimit.ErrExceeded)
		}
	case <-time.After(cleanupTime):
	}
	t.lateResult = nil
}

// endAtTimeLimit rolls back while the effect is still running.
func (t *Tx) endAtTimeLimit(ctx context.Context) {
	if !t.ending.CompareAndSwap(notEnding, endingByTimeLimit) {
		return
	}
	defer close(t.overrun)
	rollback := func() {
		t.overrunErr = timelimit.ErrExceeded
		if err := t.rollBack(ctx, true); err != nil {
			t.overrunErr = fmt.Errorf("%w: %w", err, timelimit.ErrExceeded)
		}
	}
	if t.options.AtTimeLimit == nil {
		rollback()
		return
	}
	t.options.AtTimeLimit(rollback)
}

func (t *Tx) run(ctx context.Context, step dialect.Step) error {
	return step.Judge(t.Exec(ctx, step.Query, step.Args...))
}

// runAll stops at the first step that fails.
func (t *Tx) runAll(ctx context.Context, steps []dialect.Step) error {
	oneByOne := func() error {
		for _, step := range steps {
			if err := t.run(ctx, step); err != nil {
				return err
			}
		}
		return nil
	}
	if t.pgx != nil && len(steps) > 1 {
		return t.pgx.runSteps(ctx, steps, oneByOne)
	}
	return oneByOne()
}

func (t *Tx) commit(ctx context.Context, fence dialect.Fence) error {
	began := time.Now()
	limited, cancel := context.WithTimeout(ctx, t.db.Timeout)
	defer cancel()
	sent, err := t.sealAndCommit(limited, t.mark.Seal(t.place.Place, fence))
	switch {
	case err == nil:
		t.finish(limited, true)
		return t.db.ConfirmCommit(ctx, began)
	case !sent, errors.Is(err, sql.ErrTxDone):
		return t.giveUp(ctx, err)
	}

	// The mark was there, so the effect has committed nothing by itself.
	answered := sqlerr.Is(err, sqlerr.Rejected|sqlerr.Retryable)
	if t.db.Traits.SingleWriter {
		_ = t.driver.Rollback(limited) // A COMMIT that fails leaves its transaction open.
	}
	t.finish(ctx, answered)
	switch {
	case !answered:
		return fmt.Errorf("%w: %w", ErrInDoubt, err)
	case sqlerr.Is(err, sqlerr.Retryable):
		return err
	}
	return fmt.Errorf("%w: %w", ErrRefused, err)
}

// sealAndCommit runs steps and then COMMIT. sent is false if COMMIT was surely not carried out.
func (t *Tx) sealAndCommit(ctx context.Context, steps []dialect.Step) (sent bool, err error) {
	if t.pipeline != nil {
		return t.commitInPipeline(ctx, steps)
	}
	if err := t.runAll(ctx, steps); err != nil {
		return false, err
	}
	if t.db.Traits.SingleWriter {
		// Outside WAL mode a reader makes COMMIT busy. The statement can be repeated,
		// where the method cannot, so the method gets an empty transaction.
		err := RetryConflicts(ctx, func() error {
			_, err := t.Exec(ctx, "COMMIT; BEGIN")
			return err
		})
		if err != nil {
			return true, err
		}
	}
	return true, t.db.Classified(t.driver.Commit(ctx))
}

func (t *Tx) commitInPipeline(ctx context.Context, steps []dialect.Step) (sent bool, err error) {
	statements := make([]driver.Statement, len(steps))
	for i, step := range steps {
		statements[i] = step.Statement
	}
	succeeded, err := t.pipeline.CommitAfter(ctx, statements)
	if succeeded >= len(steps) || errors.Is(err, driver.ErrNoReply) {
		return true, err
	}
	return false, steps[succeeded].Judge(0, err)
}

// giveUp rolls back after cause kept the transaction from committing, and returns what that means.
func (t *Tx) giveUp(ctx context.Context, cause error) error {
	found := t.rollBack(ctx, false)
	switch {
	case errors.Is(cause, dialect.ErrEnded), errors.Is(cause, sql.ErrTxDone):
		return dialect.ErrEnded
	case found != nil:
		return found
	}
	return refusedIfEffectsFault(cause)
}

func refusedIfEffectsFault(cause error) error {
	if errors.Is(cause, dialect.ErrUnmarked) || sqlerr.Is(cause, sqlerr.Aborted) {
		return fmt.Errorf("%w: %w", ErrRefused, cause)
	}
	return cause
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
		result.finding = dialect.Ended
	}
	t.finish(ctx, result.clean)

	switch {
	case result.finding == dialect.Ended:
		return dialect.ErrEnded
	case result.finding == dialect.Unknown && t.handedOut.Load():
		return t.askWitness(ctx)
	}
	return nil
}

// rollbackResult is how an orderly rollback went.
type rollbackResult struct {
	finding dialect.Finding
	clean   bool // The session has no transaction left.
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
		result.finding = dialect.Uncommitted
	case t.handedOut.Load():
		result.finding = t.mark.Inspect(ctx, t)
	}
	err := t.driver.Rollback(ctx)
	switch {
	case errors.Is(err, sql.ErrTxDone):
		result.finding = dialect.Ended // The effect called Commit or Rollback.
	case result.finding != dialect.Unreachable:
	case t.pgx != nil && ctx.Err() == nil && t.pgx.wasLostAfterEnding(t.place.Place):
		result.finding = dialect.Ended
	default:
		result.finding = dialect.Unknown
	}
	// A session that an effect has taken over is not trusted again.
	result.clean = err == nil && result.finding != dialect.Ended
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

// HasRow reports whether a bound query returns any row.
func HasRow(ctx context.Context, x driver.Executor, query driver.Statement) (found bool, err error) {
	err = x.Query(ctx, func(driver.Row) error {
		found = true
		return nil
	}, query.Query, query.Args...)
	return found, err
}

// cleanupTime limits each of the statements that tidy up after a transaction.
const cleanupTime = time.Second

// finish gives up the connection, the lease and the turn. Unless the session is known to be
// clean, it closes the connection, and has the server end the session as well: a server does
// not notice a closed connection while it runs a statement, or if the network has gone.
func (t *Tx) finish(ctx context.Context, clean bool) {
	db := t.db
	t.stopUpkeep()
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
		_ = db.upkeep.run(ctx, func(x driver.Executor) error {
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
