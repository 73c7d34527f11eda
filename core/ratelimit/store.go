package ratelimit

import (
	"context"
	"sync/atomic"
	"time"
)

// Store keeps counters that several processes share. It must be safe for concurrent
// use. A counter's name is under 100 bytes of printable ASCII, and is always used
// with one algorithm, though the limit's numbers can change.
type Store interface {
	// Take adds cost to a counter if the sum fits the limit, in one atomic step and
	// by the store's own clock. The limit is valid and not zero, and cost is between
	// zero and its count or burst. A cost of zero changes nothing.
	Take(ctx context.Context, counter string, limit Limit, cost int64) (Usage, error)
	// Reset forgets a counter.
	Reset(ctx context.Context, counter string) error
}

// Usage is a counter's state after [Store.Take].
type Usage struct {
	// Taken says that the cost fitted.
	Taken bool
	// Spent is the units in the window, or those that a smooth limit has yet to
	// give back.
	Spent float64
	// ClosesIn is the rest of the window. A smooth limit has none.
	ClosesIn time.Duration
	// Receipt is whatever a [Settler] needs to recognise this spending later. A limiter
	// only hands it back.
	Receipt string
}

// Settler is a [Store] that can correct what it has taken. Without it, refunds and
// settlements fail, and the limiter logs one warning. A type that wraps a Settler should
// pass the method on.
type Settler interface {
	// Settle changes a cost from charged to cost, in one atomic step, and returns the
	// counter's state afterwards. It is called at most once for each Take that fitted,
	// and taken is what that Take returned.
	//
	// An increase is added to the counter as it is now, even past the limit. A decrease
	// gives back only units of that Take that the counter still holds: none once the
	// window has ended or the counter has been reset.
	Settle(ctx context.Context, counter string, limit Limit, taken Usage, charged, cost int64) (Usage, error)
}

// OnFailure is what a limiter does while its [Store] fails. It has no default.
type OnFailure uint8

// The choices.
const (
	// FailClosed refuses every request. It suits limits on money and on guesses.
	FailClosed OnFailure = iota + 1
	// FailOpen allows every request.
	FailOpen
	// FailLocal counts in this process, from zero. Each process then allows the
	// whole limit.
	FailLocal
)

// After failuresToTrip failures of the store in a row, only one request in each
// probeEvery asks it. The failures are logged once in each reportEvery.
const (
	failuresToTrip = 5
	probeEvery     = 500 * time.Millisecond
	reportEvery    = 10 * time.Second
)

// throttle lets something happen once in each interval.
type throttle struct{ next atomic.Int64 }

func (p *throttle) due(now, interval time.Duration) bool {
	next := p.next.Load()
	return int64(now) >= next && p.next.CompareAndSwap(next, int64(now+interval))
}
