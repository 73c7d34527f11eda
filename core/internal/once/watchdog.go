package once

import (
	"context"
	"errors"
	"sync"
	"time"
)

// interruptEvery is how long a write to the client can wait once the handler has passed
// its time limit.
const interruptEvery = 500 * time.Millisecond

// watchdog notices a handler that is still running at its time limit. The access record
// cannot tell of such a handler, because it is written only when the handler returns.
//
// The watchdog logs the event, and frees a handler that is blocked on a client that has
// stopped reading. It does not end the transaction, which is the store's job, and it does
// not free the key: no retry may run beside a handler that is still running.
type watchdog struct {
	deadline time.Time

	mu      sync.Mutex
	timer   *time.Timer
	logged  bool
	stopped bool
}

func (c *Call) startWatchdog() {
	w := &c.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(time.Until(w.deadline), c.onOverdue)
}

func (c *Call) onOverdue() {
	w := &c.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped {
		return
	}
	c.logOverdue()
	c.Response.Interrupt()
	w.timer.Reset(interruptEvery)
}

// stopWatchdog takes the handler's context.
func (c *Call) stopWatchdog(ctx context.Context) {
	w := &c.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.timer.Stop()
	// A handler that returns as its context ends can get here before the timer does.
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		c.logOverdue()
	}
}

func (c *Call) logOverdue() {
	if c.watchdog.logged {
		return
	}
	c.watchdog.logged = true
	c.Scope.Logger(c.handlerCtx).ErrorContext(c.ctx, "web: a handler has passed its time limit",
		"limit", c.guard.TimeLimit, "idempotency_record", c.record)
}
