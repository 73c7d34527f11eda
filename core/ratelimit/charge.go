package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// Charge is a request to spend that has been decided, and whose cost can be corrected
// once. It is safe for concurrent use. A charge that is never settled stays spent.
type Charge struct {
	limiter *Limiter

	mu sync.Mutex
	spending
	settled bool
}

// spending is what a limiter did with one request to spend.
type spending struct {
	decision Decision
	limit    Limit
	id       counterID
	cost     int64
	where    place
	usage    Usage        // the counter just after the cost was taken
	receipt  localReceipt // if it was taken in memory
}

// place is where a cost was taken.
type place uint8

const (
	nowhere place = iota // It was refused, or allowed without being counted.
	inMemory
	inStore
)

// ErrSettled is returned when a charge is settled again, at another cost.
var ErrSettled = errors.New("ratelimit: the charge has already been settled at another cost")

var errNoSettler = errors.New("the store does not implement ratelimit.Settler, so what was charged stays spent")

// Charge spends cost units as [Limiter.AllowN] does, and returns the means to correct
// that cost later.
func (l *Limiter) Charge(ctx context.Context, key Key, cost int64) *Charge {
	c := &Charge{limiter: l}
	l.spend(ctx, key, cost, &c.spending)
	return c
}

// Decision returns the outcome of the charge. Once the charge has been settled, its
// Remaining and ResetAfter describe the counter as the settlement left it.
func (c *Charge) Decision() Decision {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.decision
}

// Limit returns the limit that applied, which may be the tenant's own.
func (c *Charge) Limit() Limit { return c.limit }

// Refund settles the charge at a cost of zero.
func (c *Charge) Refund(ctx context.Context) error { return c.Settle(ctx, 0) }

// Settle replaces the cost that was charged with the true one, which can be from zero to
// 10¹⁴. It does nothing if the charge was refused or could not be counted.
//
// A lower cost gives back the difference, as far as the counter still holds it. A higher
// cost is spent even if it passes the limit, since the work has been done. The key must
// then wait until it is within its limit again.
//
// Only the first call counts, even if it fails: the store may have acted on it. A later
// call with another cost returns [ErrSettled]. Settle works after ctx has ended, and
// waits no longer than [WithTimeout] allows. A failure is logged as well as returned.
func (c *Charge) Settle(ctx context.Context, cost int64) error {
	l := c.limiter
	if cost < 0 || cost > maxCount {
		return fmt.Errorf("ratelimit: %s: the cost %d is not between 0 and %d", l.name, cost, int64(maxCount))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.settled && cost != c.cost {
		return ErrSettled
	}
	charged := c.cost
	c.settled, c.cost = true, cost
	if cost == charged || c.where == nowhere {
		return nil
	}

	var usage Usage
	if c.where == inMemory {
		usage = l.memory.settle(c.id, c.limit, c.receipt, charged, cost, l.now)
	} else {
		var err error
		usage, err = l.settleInStore(ctx, c.id, c.limit, c.usage, charged, cost)
		if err != nil {
			return fmt.Errorf("ratelimit: %s: %w", l.name, err)
		}
	}
	after := decide(c.limit, 0, usage)
	c.decision.Remaining, c.decision.ResetAfter = after.Remaining, after.ResetAfter
	return nil
}
