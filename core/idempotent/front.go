package idempotent

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/internal/breaker"
)

// front is a Store that is used as a cache. If it has the key, it replays the value. If not, it
// claims the key and runs an effect, which waits for the authority's answer and returns that. So one
// call of Do both looks the key up and fills it, and any Store can be a front.
type front struct {
	store   Store
	timeout time.Duration
	breaker *breaker.Breaker

	hits, failures, skips atomic.Uint64
}

// do replays op from the front, or else returns what decide does and leaves it there.
//
// The front's refusals are not passed on. Its claim may belong to a process that died
// after the authority committed, or to a request that the authority is about to refuse.
func (f *front) do(ctx context.Context, op Op, decide func() (Result, error)) (res Result, err error) {
	if !f.breaker.Allow() {
		f.skips.Add(1)
		return decide()
	}
	call := f.start(ctx, op)
	defer call.abandon()
	timeout := time.NewTimer(f.timeout)
	defer timeout.Stop()

	select {
	case <-call.missed:
		// Deferred, so that the front's key is freed when the effect panics.
		defer func() { f.fill(call, res, timeout) }()
	case <-call.done:
		f.note(call.err)
		if call.err == nil {
			f.hits.Add(1)
			call.res.Tier = TierFront
			return call.res, nil
		}
	case <-timeout.C:
		f.note(ErrUnavailable)
		call.abandon()
	case <-ctx.Done():
		return Result{}, unavailable(ctx.Err())
	}
	return decide()
}

// fill gives the front the authority's result, and waits until it is there for the
// caller's next try.
func (f *front) fill(call *frontCall, res Result, timeout *time.Timer) {
	res.Value = bytes.Clone(res.Value) // The front may still be reading it after the time-out.
	call.answer <- res
	timeout.Reset(f.timeout)
	select {
	case <-call.done:
		f.note(call.err)
	case <-timeout.C:
		f.note(ErrUnavailable)
	}
}

func (f *front) note(err error) {
	if !errors.Is(err, ErrUnavailable) {
		f.breaker.Succeeded()
		return
	}
	f.failures.Add(1)
	f.breaker.Failed()
}

// frontCall is a call to the front. It has a goroutine of its own, so that it can be left
// behind if the front's client does not heed its context.
type frontCall struct {
	abandon context.CancelFunc
	missed  chan struct{} // closed when the front has claimed the key
	answer  chan Result   // the authority's; zero if there is nothing to keep
	done    chan struct{} // closed once res and err are set
	res     Result
	err     error
}

// errNotKept makes the front free its key, whatever the authority's error was. The
// front must not hold an unknown outcome, which is reconciled at the authority.
var errNotKept = errors.New("the authority gave nothing to keep")

func (f *front) start(ctx context.Context, op Op) *frontCall {
	// A caller that gives up is no failure of the front's.
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	call := &frontCall{abandon: cancel, missed: make(chan struct{}), answer: make(chan Result, 1), done: make(chan struct{})}
	op.Fingerprint = bytes.Clone(op.Fingerprint)
	go func() {
		defer close(call.done)
		var notStored *Result
		call.res, call.err = f.store.Do(ctx, op, func(claimed context.Context) ([]byte, error) {
			close(call.missed)
			var res Result
			select {
			case res = <-call.answer:
			case <-ctx.Done():
			}
			if !time.Now().Before(res.Expires) {
				return nil, errNotKept
			}
			// Only a store that is built on Claim can be made to expire early.
			e := effectOf(claimed)
			if e == nil || e == effectOf(ctx) {
				notStored = &res
				return nil, errNotKept
			}
			e.copyOf = &res
			return res.Value, nil
		})
		if notStored != nil && !errors.Is(call.err, ErrUnavailable) {
			call.err = f.storeCopy(ctx, op, *notStored)
		}
	}()
	return call
}

// storeCopy fills a front that is not built on [Claim], with a second call whose TTL and trace ID
// are the authority's. The TTL leaves the call its time-out, so the copy cannot outlive res.
func (f *front) storeCopy(ctx context.Context, op Op, res Result) error {
	op.TTL, op.TraceID = time.Until(res.Expires)-f.timeout, res.TraceID
	if op.TTL <= 0 {
		return nil
	}
	_, err := f.store.Do(ctx, op, func(context.Context) ([]byte, error) {
		if time.Until(res.Expires) < op.TTL {
			return nil, errNotKept
		}
		return res.Value, nil
	})
	return err
}
