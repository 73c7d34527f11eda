package sqldb

import (
	"context"
	"time"

	"github.com/belay/belay/core/internal/timelimit"
)

// LimitTo makes the end of ctx a time limit for the transaction, as [TxOptions].TimeLimit is.
// Call it before the transaction is handed out, and call stop once the transaction has ended.
func (t *Tx) LimitTo(ctx context.Context) (stop func()) {
	if t.overrun == nil {
		t.overrun = make(chan struct{})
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
