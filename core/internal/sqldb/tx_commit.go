package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/sqlerr"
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
		return t.timeLimitErr
	}
	return t.commit(ctx, fence)
}

// CommitClaim is [Tx.Commit] without the effect's writes, for a transaction that claimed a
// key. The key stays locked throughout, so that no duplicate which is waiting can run before
// fence has settled the record. lock is a hash of the key.
func (t *Tx) CommitClaim(ctx context.Context, lock int64, fence dialect.Fence) error {
	if !t.startEnding() {
		return t.timeLimitErr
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
		return t.abort(ctx, err)
	}
	return t.commit(ctx, fence)
}

// Last runs statements of the store's own once the effect has returned, before [Tx.Commit] or
// [Tx.Rollback]. From then on the time limit does not apply.
func (t *Tx) Last(ctx context.Context, statements func(context.Context) error) error {
	if !t.startEnding() {
		return t.timeLimitErr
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

func (t *Tx) run(ctx context.Context, step dialect.Step) error {
	return step.Interpret(t.Exec(ctx, step.Query, step.Args...))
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
	used := t.handedOut.Load() && !t.undone
	sent, err := t.checkAndCommit(limited, t.mark.BeforeCommit(t.place.Place, fence, used))
	switch {
	case err == nil:
		t.finish(limited, true)
		return t.db.ConfirmCommit(ctx, began)
	case !sent, errors.Is(err, sql.ErrTxDone):
		return t.abort(ctx, err)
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

// checkAndCommit runs steps and then COMMIT. sent is false if COMMIT was surely not carried out.
func (t *Tx) checkAndCommit(ctx context.Context, steps []dialect.Step) (sent bool, err error) {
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
	return false, steps[succeeded].Interpret(0, err)
}

// abort rolls back after cause kept the transaction from committing, and returns what that means.
func (t *Tx) abort(ctx context.Context, cause error) error {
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
