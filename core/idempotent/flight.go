package idempotent

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/localcache"
)

// errAskAgain tells a follower that its leader's outcome says nothing about its own.
var errAskAgain = errors.New("ask again")

// flights collapses the calls that this process makes for one key. The first call, the leader, asks
// the tiers. The calls that arrive meanwhile, its followers, wait for the leader's answer.
type flights struct {
	mu    sync.Mutex
	byKey map[string]*flight
}

// flight is one call, by its leader, on which followers wait.
type flight struct {
	fingerprint string
	followed    bool          // guarded by flights.mu
	running     chan struct{} // closed when the leader's effect begins
	done        chan struct{} // closed once record and err are set
	record      localcache.Entry
	err         error
}

func (fs *flights) join(op Op) (f *flight, leader bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	f = fs.byKey[op.Key]
	if f != nil {
		f.followed = true
		return f, false
	}
	if fs.byKey == nil {
		fs.byKey = make(map[string]*flight)
	}
	f = &flight{fingerprint: string(op.Fingerprint), running: make(chan struct{}), done: make(chan struct{})}
	fs.byKey[op.Key] = f
	return f, true
}

func (fs *flights) finish(key string, f *flight, res Result, err error) {
	fs.mu.Lock()
	delete(fs.byKey, key)
	fs.mu.Unlock()
	if f.followed {
		f.record = f.entry(res)
		f.err = err
		close(f.done)
	}
}

// entry copies the leader's result, which its caller is free to change.
func (f *flight) entry(res Result) localcache.Entry {
	return localcache.Entry{Fingerprint: f.fingerprint, Value: bytes.Clone(res.Value), Expires: res.Expires, TraceID: res.TraceID}
}

func (f *flight) begin() {
	if !closed(f.running) { // Only the leader closes it.
		close(f.running)
	}
}

// shareable returns what followers should make of the leader's err. If the leader's
// effect failed, its context ended or its flags declined the key, that says nothing about a
// follower, which must ask again.
func (f *flight) shareable(ctx context.Context, err error) error {
	isLeadersOwn := closed(f.running) || ctx.Err() != nil || errors.Is(err, ErrNotClaimed)
	if err != nil && isLeadersOwn {
		return errAskAgain
	}
	return err
}

// follow waits for the leader's answer. It does not wait for the leader's effect: once that has
// begun, the key is in flight.
func (f *flight) follow(ctx context.Context, op Op) (Result, error) {
	asked := time.Now()
	select {
	case <-f.done:
	case <-f.running:
	case <-ctx.Done():
		return Result{}, unavailable(ctx.Err())
	}
	done := closed(f.done)
	same := f.fingerprint == string(op.Fingerprint)
	switch {
	case !done && same:
		return Result{}, ErrInFlight
	case !done:
		return Result{}, ErrMismatch
	case f.err == nil && asked.Before(f.record.Expires):
		return replay(f.record, op)
	case f.err != nil && same:
		return Result{}, f.err
	}
	return Result{}, errAskAgain
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
