// Package breaker is a circuit breaker. It keeps every caller from waiting, each in
// its turn, for a server that is down.
//
// A breaker starts closed, and allows every call. After a number of failures in a row
// it opens. It then allows one call, the probe, in each pause, and refuses the others.
// The first success closes it again.
package breaker

import (
	"sync/atomic"
	"time"
)

// Breaker is safe for concurrent use. While calls succeed it only reads its state, so
// callers do not contend for it.
type Breaker struct {
	threshold int64
	pause     time.Duration
	created   time.Time

	failures  atomic.Int64 // in a row
	nextProbe atomic.Int64 // in nanoseconds since created
}

// New returns a closed breaker that opens after threshold failures in a row, and then
// allows one call in each pause.
func New(threshold int, pause time.Duration) *Breaker {
	return &Breaker{threshold: int64(threshold), pause: pause, created: time.Now()}
}

// Allow reports whether a call may be made now.
func (b *Breaker) Allow() bool {
	if !b.Open() {
		return true
	}
	now := time.Since(b.created)
	next := b.nextProbe.Load()
	if int64(now) < next {
		return false
	}
	// Of the callers that arrive together, the one that moves the time on is the probe.
	return b.nextProbe.CompareAndSwap(next, int64(now+b.pause))
}

// Open reports whether the breaker is refusing calls.
func (b *Breaker) Open() bool {
	return b.failures.Load() >= b.threshold
}

// Succeeded records a call that the server answered, and closes the breaker.
func (b *Breaker) Succeeded() {
	if b.failures.Load() != 0 {
		b.failures.Store(0)
	}
}

// Failed records a call that the server did not answer. The next probe is a whole
// pause away.
func (b *Breaker) Failed() {
	b.nextProbe.Store(int64(time.Since(b.created) + b.pause))
	b.failures.Add(1)
}
