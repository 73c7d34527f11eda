package idempotent

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/backoff"
	"github.com/belay/belay/core/internal/ctxval"
)

// maxProcessWait is how long Process waits out an outage, or another holder of the key.
const maxProcessWait = 5 * time.Second

// Process handles one message, for a source that pushes: a webhook, a queue that calls an
// endpoint, or a function. A nil error means done, so acknowledge the message: it took
// effect, now or earlier, or is a dead letter. After any other, it must be delivered again.
//
// Failures are retried within the call, as [WithRetry] says, and then dead-lettered. To leave
// that to the source, give the consumer one attempt and no dead-letter function. An outage of
// the store, or a key in flight elsewhere, is waited out for 5 seconds, and then returned as
// [ErrUnavailable] or [ErrInFlight]. The handler's context ends with ctx.
//
// Calls share the consumer's lanes. Those with the same [Message].Key run one after another,
// but keeping a later message behind one that was returned is up to the source.
func (c *Consumer) Process(ctx context.Context, m Message) error {
	ctx = ctxval.Request(ctx)
	r := &run{Consumer: c, stopping: ctx, work: ctx}
	d := newDelivery(m)
	r.prepare(d)
	d.durable = true // Any push may be the one that follows a crash.

	unlock, err := c.processing.lock(ctx, m.Key)
	if err != nil {
		r.finish(d, MessageReturned, err)
		return err
	}
	defer unlock()

	var waitingSince time.Time
	for {
		r.advance(d, &lane{limit: c.limit})
		switch {
		case d.done:
			return d.err
		case d.delayCause == nil:
			waitingSince = time.Time{}
		case waitingSince.IsZero():
			waitingSince = time.Now()
		case time.Since(waitingSince) >= maxProcessWait:
			r.finish(d, MessageReturned, d.delayCause)
			return d.err
		}
		if d.pause > 0 && !backoff.Sleep(ctx, d.pause) {
			r.finish(d, MessageReturned, d.interrupted(ctx.Err()))
			return d.err
		}
	}
}

// interrupted adds to a context's error the reason why d was waiting.
func (d *delivery) interrupted(err error) error {
	reason := d.delayCause
	if reason == nil && len(d.earlier) > 0 {
		reason = d.earlier[len(d.earlier)-1]
	}
	if reason == nil || errors.Is(reason, err) {
		return err
	}
	return fmt.Errorf("%w, while the message waited after: %w", err, reason)
}

// keyLocks lets the calls of Process that have the same message key take turns.
type keyLocks struct {
	mu    sync.Mutex
	byKey map[string]*keyLock
}

type keyLock struct {
	turn  chan struct{} // holds a token during a turn
	users int           // guarded by keyLocks.mu
}

func (ls *keyLocks) lock(ctx context.Context, key string) (unlock func(), err error) {
	if key == "" {
		return func() {}, nil
	}
	l := ls.join(key)
	select {
	case l.turn <- struct{}{}:
		return func() {
			<-l.turn
			ls.leave(key, l)
		}, nil
	case <-ctx.Done():
		ls.leave(key, l)
		return nil, ctx.Err()
	}
}

func (ls *keyLocks) join(key string) *keyLock {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if ls.byKey == nil {
		ls.byKey = make(map[string]*keyLock)
	}
	l := ls.byKey[key]
	if l == nil {
		l = &keyLock{turn: make(chan struct{}, 1)}
		ls.byKey[key] = l
	}
	l.users++
	return l
}

func (ls *keyLocks) leave(key string, l *keyLock) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l.users--
	if l.users == 0 {
		delete(ls.byKey, key)
	}
}
