// Package storetest checks that an [idempotent.Store] keeps its contract. It is only for the
// authors of a store.
//
// [Run] has a subtest for each rule of the contract, such as that a key in flight never runs its
// effect. It opens the same storage twice, so that the two handles stand for two servers. When a
// subtest fails, it logs the rule in words.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
)

// Run tests a store, each rule of the contract in a subtest.
//
// open returns a new handle on the same storage each time, as another server would
// have. If the store uses leases, they must be of the given length. The storage need
// not be empty, but must not be shared with another Run. Run takes a few seconds,
// most of them spent waiting for leases and records to run out.
func Run(t *testing.T, open func(t *testing.T, lease time.Duration) idempotent.Store) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			r.check(&trial{
				T: t, ctx: ctx, a: open(t, r.lease), b: open(t, longLease), lease: r.lease,
				op: idempotent.Op{Key: idempotent.Key("storetest", t.Name()), Fingerprint: []byte("first")},
			})
			if t.Failed() {
				t.Log("the rule:", r.text)
			}
		})
	}
}

const (
	// patience is how long a rule may take on a machine that is very busy.
	patience = 2 * time.Minute
	// longLease does not run out during a test.
	longLease = 10 * time.Minute
)

type rule struct {
	name, text string
	lease      time.Duration
	check      func(*trial)
}

var rules = []rule{
	{"Replay", "a new key runs the effect, and every handle then replays its value", longLease, replay},
	{"Mismatch", "a key that is held under another fingerprint gives ErrMismatch", longLease, mismatch},
	{"Bytes", "keys, fingerprints and values are bytes, kept and compared exactly", longLease, exactBytes},
	{"Ownership", "the store keeps no reference to what it is given or returns", longLease, ownership},
	{"Limits", "an Op outside the limits is refused, and a value outside them holds the key", longLease, limits},
	{"Context", "the effect's context has the caller's values, the key, the attempt and the trace ID", longLease, effectContext},
	{"TraceID", "every result has the trace ID of the attempt that ran the effect", longLease, traceID},
	{"Failure", "an effect that fails frees the key, and its error comes back as it is", longLease, failure},
	{"Panic", "an effect that panics or ends its goroutine frees the key", longLease, panics},
	{"Cancelled", "a context that has ended stops a claim, but not the storing of an outcome", longLease, cancelled},
	{"InFlight", "a key in flight never runs the effect, and holds up no other outcome", longLease, inFlight},
	{"Race", "of callers that race for a key, one runs the effect and all successes agree", longLease, race},
	{"Unknown", "ErrOutcomeUnknown keeps the key held, past its lease", shortLease, unknown},
	{"UnknownWhileWaiting", "a key is never free on its way to an unknown outcome", longLease, unknownWhileWaiting},
	{"Expiry", "a record lasts until Result.Expires, and after its TTL the key is new", longLease, expiry},
	{"Renewal", "a lease is renewed while the effect runs, even after the caller has gone", renewedLease, renewal},
	{"Fencing", "a holder that lost its lease is cancelled, and cannot complete, free or hold the key", shortLease, fencing},
}

// trial is one rule's test. a and b are two handles, and op has a key of its own. Only a has
// the rule's lease, so that a busy machine cannot make b lose its own.
type trial struct {
	*testing.T
	ctx   context.Context
	a, b  idempotent.Store
	lease time.Duration
	op    idempotent.Op
}

type effect = func(context.Context) ([]byte, error)

var errEffect = errors.New("the effect failed")

func returning(value string) effect {
	return func(context.Context) ([]byte, error) { return []byte(value), nil }
}

func failing(err error) effect {
	return func(context.Context) ([]byte, error) { return []byte("not to be kept"), err }
}

func (t *trial) forbidden(context.Context) ([]byte, error) {
	t.Error("the effect ran again")
	return []byte("again"), nil
}

// sub returns t.op with another key.
func (t *trial) sub(suffix string) idempotent.Op {
	op := t.op
	op.Key += suffix
	return op
}

func other(op idempotent.Op) idempotent.Op {
	op.Fingerprint = []byte("other")
	return op
}

// runs checks that op's effect runs, as the given attempt.
func (t *trial) runs(s idempotent.Store, op idempotent.Op, attempt int, value string) idempotent.Result {
	t.Helper()
	got := 0
	res, err := s.Do(t.ctx, op, func(ctx context.Context) ([]byte, error) {
		got = idempotent.Attempt(ctx)
		return []byte(value), nil
	})
	if err != nil || res.Replayed || string(res.Value) != value || got != attempt {
		t.Errorf("key %q: got %.40q, replayed %t, attempt %d, error %v; want %.40q from attempt %d", op.Key, res.Value, res.Replayed, got, err, value, attempt)
	}
	return res
}

// replays checks that both handles replay value, often enough to fill any cache.
func (t *trial) replays(op idempotent.Op, value string) {
	t.Helper()
	for _, s := range []idempotent.Store{t.b, t.a, t.b, t.a, t.b} {
		res, err := s.Do(t.ctx, op, t.forbidden)
		if err != nil || !res.Replayed || !bytes.Equal(res.Value, []byte(value)) {
			t.Errorf("key %q: got %.40q, replayed %t, error %v; want a replay of %.40q", op.Key, res.Value, res.Replayed, err, value)
		}
		clear(res.Value)
	}
}

// refuses checks that both handles answer op with want.
func (t *trial) refuses(op idempotent.Op, want error) {
	t.Helper()
	for _, s := range []idempotent.Store{t.b, t.a} {
		res, err := s.Do(t.ctx, op, t.forbidden)
		if !errors.Is(err, want) || errors.Is(err, idempotent.ErrUnavailable) || res.Value != nil {
			t.Errorf("key %q: got %.40q and error %v; want %v", op.Key, res.Value, err, want)
		}
	}
}

// call is a Do on a goroutine of its own.
type call struct {
	done chan struct{}
	res  idempotent.Result
	err  error
}

func (t *trial) start(ctx context.Context, s idempotent.Store, op idempotent.Op, e effect) *call {
	c := &call{done: make(chan struct{})}
	go func() {
		defer close(c.done)
		c.res, c.err = s.Do(ctx, op, e)
	}()
	t.Cleanup(c.wait)
	return c
}

func (c *call) wait() { <-c.done }

// hold starts op on t.a and returns once its effect is running. The effect goes on to
// then when finish is called, which waits for the call.
func (t *trial) hold(ctx context.Context, op idempotent.Op, then effect) (_ *call, finish func()) {
	t.Helper()
	running, resume := make(chan struct{}), make(chan struct{})
	c := t.start(ctx, t.a, op, func(ctx context.Context) ([]byte, error) {
		close(running)
		<-resume
		return then(ctx)
	})
	finish = sync.OnceFunc(func() {
		close(resume)
		c.wait()
	})
	t.Cleanup(finish)
	t.await(c, running)
	return c, finish
}

// await waits until c's effect has closed running.
func (t *trial) await(c *call, running <-chan struct{}) {
	t.Helper()
	select {
	case <-running:
	case <-c.done:
	}
	select {
	case <-running:
	default:
		t.Fatalf("the effect of a new key did not run: %v", c.err)
	}
}

// settled checks a call that was made while its key was in flight.
func (t *trial) settled(c *call, value string) {
	t.Helper()
	c.wait()
	if !errors.Is(c.err, idempotent.ErrInFlight) && (c.err != nil || !c.res.Replayed || string(c.res.Value) != value) {
		t.Errorf("a duplicate got %q, replayed %t, error %v; want ErrInFlight or a replay of %q", c.res.Value, c.res.Replayed, c.err, value)
	}
}
