package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/safelog"
)

// This file is how a limiter talks to its store.
//
// A store's client may ignore its context: go-redis does by default. So each call runs on
// a goroutine of its own, and the request can stop waiting for it. The call has the
// limiter's time limit and not the request's, so its end always tells the breaker about
// the store, and never about a client that stopped waiting.

// storeCall is a call of the store that is under way.
type storeCall struct {
	ctx  context.Context // ends at the time limit, or once the store has answered
	done chan struct{}   // closed once the store has answered, however late

	usage Usage
	err   error
}

var errStoreTimeout = fmt.Errorf("the store did not answer in time: %w", context.DeadlineExceeded)

func (l *Limiter) startCall(ctx context.Context, do func(context.Context) (Usage, error)) *storeCall {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctxval.Request(ctx)), l.timeout)
	c := &storeCall{ctx: ctx, done: make(chan struct{}), err: errCallExited}
	go func() {
		defer func() {
			if p := recover(); p != nil {
				c.err = fmt.Errorf("the store panicked: %v", p)
			}
			close(c.done)
			cancel()
		}()
		c.usage, c.err = do(ctx)
	}()
	return c
}

var errCallExited = errors.New("the store ended its goroutine")

// result waits for the store's answer, up to the time limit.
func (c *storeCall) result() (Usage, error) {
	<-c.ctx.Done()
	select {
	case <-c.done:
		return c.usage, c.err
	default:
		return Usage{}, errStoreTimeout
	}
}

// minWait is how long a request waits for the store, however near its deadline is.
// A client that sets its own deadline then cannot make a healthy store seem to fail.
const minWait = 50 * time.Millisecond

// await reports whether the call ended while the request could still wait for it. A
// request keeps half of its remaining time for the work that follows.
func (c *storeCall) await(request context.Context, timeout time.Duration) bool {
	var giveUp <-chan time.Time
	if deadline, ok := request.Deadline(); ok {
		wait := max(time.Until(deadline)/2, minWait)
		if wait < timeout {
			giveUp = time.After(wait)
		}
	}
	select {
	case <-c.ctx.Done():
		return true
	case <-request.Done():
	case <-giveUp:
	}
	return c.ctx.Err() != nil
}

// takeFromStore decides s by the store or, if that fails, by the limiter's [OnFailure].
func (l *Limiter) takeFromStore(ctx context.Context, s *spending) error {
	if err := ctx.Err(); err != nil {
		s.decision = Decision{Limit: s.limit.capacity()}
		return err
	}
	if !l.breaker.Allow() {
		l.degrade(s)
		return nil
	}
	id, limit, cost := s.id, s.limit, s.cost
	call := l.startCall(ctx, func(ctx context.Context) (Usage, error) {
		return l.store.Take(ctx, id.in(l.name), limit, cost)
	})

	err, ended := errStoreTimeout, call.await(ctx, l.timeout)
	if ended {
		s.usage, err = l.observe(call)
	}
	switch {
	case err == nil:
		s.decision = decide(limit, cost, s.usage)
		if s.usage.Taken {
			s.where = inStore
		}
		return nil
	case ctx.Err() != nil:
		s.decision, err = Decision{Limit: limit.capacity()}, ctx.Err()
	default:
		l.degrade(s)
	}

	// The store may yet take the cost. If the request was refused, that is undone.
	refused := !s.decision.Allowed && !l.dryRun
	go func() {
		if !ended {
			_, _ = l.observe(call) // It has logged the error.
		}
		<-call.done
		wasTaken := call.err == nil && call.usage.Taken && cost > 0
		if refused && wasTaken {
			_, _ = l.settleInStore(call.ctx, id, limit, call.usage, cost, 0) // As above.
		}
	}()
	return err
}

// observe waits for a call's result, and tells the breaker and the log.
func (l *Limiter) observe(call *storeCall) (Usage, error) {
	usage, err := call.result()
	if err == nil {
		l.breaker.Succeeded()
	} else {
		l.breaker.Failed()
		l.reportUncounted(call.ctx, err)
	}
	return usage, err
}

// degrade decides s without the store.
func (l *Limiter) degrade(s *spending) {
	if l.onFailure == FailLocal {
		l.takeFromMemory(s)
	} else {
		s.decision = Decision{Allowed: l.onFailure == FailOpen, Limit: s.limit.capacity()}
	}
	s.decision.Degraded = true
}

func (l *Limiter) settleInStore(ctx context.Context, id counterID, limit Limit, taken Usage, charged, cost int64) (Usage, error) {
	settler, ok := l.store.(Settler)
	if !ok {
		l.warnNoSettler.Do(func() {
			l.logError(ctx, slog.LevelWarn, "ratelimit: charges cannot be refunded or settled", errNoSettler)
		})
		return Usage{}, errNoSettler
	}
	usage, err := l.startCall(ctx, func(ctx context.Context) (Usage, error) {
		return settler.Settle(ctx, id.in(l.name), limit, taken, charged, cost)
	}).result()
	if err != nil && l.nextSettleReport.due(l.now(), reportEvery) {
		l.logError(ctx, slog.LevelError, "ratelimit: a charge could not be settled", err)
	}
	return usage, err
}

func (l *Limiter) reportUncounted(ctx context.Context, err error) {
	if l.nextReport.due(l.now(), reportEvery) {
		l.logError(ctx, slog.LevelError, "ratelimit: requests cannot be counted", err)
	}
}

func (l *Limiter) logError(ctx context.Context, level slog.Level, message string, err error) {
	safelog.Logger(l.log).LogAttrs(ctx, level, message, slog.String("limiter", l.name), slog.String("error", err.Error()))
}
