package sqldb

import (
	"context"
	"fmt"
	"time"

	"github.com/belay/belay/core/internal/dialect"
	"github.com/belay/belay/core/internal/timelimit"
)

// startEnding returns false if the time limit came first, once that has ended the transaction.
func (t *Tx) startEnding() bool {
	t.ending.CompareAndSwap(notEnding, endingByCaller)
	if t.ending.Load() == endingByTimeLimit {
		<-t.timedOut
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
		if result.state == dialect.Ended {
			t.timeLimitErr = fmt.Errorf("%w: %w", dialect.ErrEnded, timelimit.ErrExceeded)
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
	defer close(t.timedOut)
	rollback := func() {
		t.timeLimitErr = timelimit.ErrExceeded
		if err := t.rollBack(ctx, true); err != nil {
			t.timeLimitErr = fmt.Errorf("%w: %w", err, timelimit.ErrExceeded)
		}
	}
	if t.options.AtTimeLimit == nil {
		rollback()
		return
	}
	t.options.AtTimeLimit(rollback)
}

// LimitTo makes the end of ctx a time limit for the transaction, as [TxOptions].TimeLimit is.
// Call it before the transaction is handed out, and call stop once the transaction has ended.
func (t *Tx) LimitTo(ctx context.Context) (stop func()) {
	if t.timedOut == nil {
		t.timedOut = make(chan struct{})
	}
	stopped := make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		select {
		case <-stopped:
		case <-time.After(timelimit.Grace):
			t.endAtTimeLimit(context.WithoutCancel(ctx))
		}
	})
	return func() {
		unwatch()
		close(stopped)
	}
}
