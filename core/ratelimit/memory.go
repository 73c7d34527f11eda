package ratelimit

import (
	"hash/maphash"
	"math"
	"sync"
	"time"
)

// memory is a bounded set of counters. It is split into shards, each with a lock of its own, so
// that requests for different keys seldom wait for each other. No goroutine sweeps it: a counter
// that has ended counts as empty when it is next read, and is the first to be evicted.
type memory struct {
	seed   maphash.Seed
	shards []shard
	limit  int // of each shard
}

type shard struct {
	mu       sync.Mutex
	counters map[counterID]counter
	opened   uint64   // how many counters have been opened here
	_        [40]byte // The rest of a cache line.
}

// counter's times are on the limiter's clock.
type counter struct {
	spent    float64
	at, ends time.Duration // when it was written, and when it is empty again
	// generation is new each time that the counter opens, so that a refund can tell
	// whether the counter is still the one that was charged.
	generation uint64
	refunded   float64 // in all, since it opened
	share      float32 // of its limit, that spent is
	smooth     bool
}

// localReceipt is a counter as it was just after a charge.
type localReceipt struct {
	generation      uint64
	at              time.Duration
	spent, refunded float64
}

func newMemory(maxKeys int) memory {
	shards := min(64, 1+maxKeys/2048) // Large enough that chance fills them evenly.
	m := memory{seed: maphash.MakeSeed(), shards: make([]shard, shards), limit: maxKeys / shards}
	for i := range m.shards {
		m.shards[i].counters = make(map[counterID]counter)
	}
	return m
}

func (m *memory) lock(id counterID) *shard {
	s := &m.shards[maphash.Comparable(m.seed, id)%uint64(len(m.shards))]
	s.mu.Lock()
	return s
}

// take is [Store.Take].
func (m *memory) take(id counterID, limit Limit, cost int64, clock func() time.Duration) (Usage, localReceipt) {
	s := m.lock(id)
	defer s.mu.Unlock()
	now := clock() // Under the lock, so that a counter's time never goes back.
	c, known := s.current(id, limit, now)
	taken := c.spent+float64(cost) <= limit.ceiling()
	if taken {
		c.spent += float64(cost)
	}
	if cost > 0 && (taken || limit.Algorithm != AlgorithmWindow) {
		if limit.Algorithm == AlgorithmLockout {
			c.ends = now + limit.Period
		}
		if !known && len(s.counters) >= m.limit {
			s.evict(now)
		}
		s.put(id, c, limit, now)
	}
	return c.usage(taken, now), localReceipt{c.generation, now, c.spent, c.refunded}
}

// settle is [Settler.Settle].
func (m *memory) settle(id counterID, limit Limit, receipt localReceipt, charged, cost int64, clock func() time.Duration) Usage {
	s := m.lock(id)
	defer s.mu.Unlock()
	now := clock()
	c, known := s.current(id, limit, now)
	switch {
	case cost > charged:
		c.spent += float64(cost - charged)
		if c.smooth {
			c.spent = min(c.spent, limit.givenBackIn(maxPeriod))
		}
	case c.generation == receipt.generation:
		refund := float64(charged - cost)
		if c.smooth {
			refund = min(refund, c.spent, c.stillHeld(receipt, float64(charged), limit.givenBackIn(now-receipt.at)))
		}
		c.spent -= refund
		c.refunded += refund
	}
	if c.spent <= 0 {
		delete(s.counters, id) // The next request opens the window.
		return Usage{Taken: true}
	}
	if !known && len(s.counters) >= m.limit {
		s.evict(now)
	}
	s.put(id, c, limit, now)
	return c.usage(true, now)
}

// negligible is a share of a unit that a refund treats as rounding.
const negligible = 0.001

// stillHeld returns how many of a charge's units a smooth counter is sure to hold, when it
// has given back drained units since the charge.
//
// Think of the counter as a queue of units that drains from the front. The charge joined
// the back, at the place receipt.spent. Draining moves it forward, and so may each refund
// since then. Its units are gone only once they have passed the front, and no more of them
// can be gone than have drained.
func (c *counter) stillHeld(receipt localReceipt, charged, drained float64) float64 {
	place := receipt.spent - drained - (c.refunded - receipt.refunded)
	if drained < negligible {
		return charged // Or overlapping refunds would leave a sliver that hides a whole unit.
	}
	return max(place, charged-drained, 0)
}

// current returns a counter as it is now, or a new one if it is empty.
func (s *shard) current(id counterID, limit Limit, now time.Duration) (c counter, known bool) {
	c, known = s.counters[id]
	if now >= c.ends {
		s.opened++
		c = counter{at: now, ends: now + limit.Period, generation: s.opened, smooth: limit.Algorithm == AlgorithmSmooth}
	}
	if c.smooth {
		c.spent = max(0, c.spent-limit.givenBackIn(now-c.at))
	}
	return c, known
}

func (s *shard) put(id counterID, c counter, limit Limit, now time.Duration) {
	if c.smooth {
		c.ends = now + limit.timeFor(c.spent)
	}
	c.at, c.share = now, float32(c.spent/limit.ceiling())
	s.counters[id] = c
}

func (c *counter) usage(taken bool, now time.Duration) Usage {
	if c.smooth || c.spent == 0 {
		return Usage{Taken: taken, Spent: c.spent}
	}
	return Usage{Taken: taken, Spent: c.spent, ClosesIn: c.ends - now}
}

// evict forgets the emptiest of a few counters. A flood of new keys then replaces
// itself, and does not free a key that has reached its limit.
func (s *shard) evict(now time.Duration) {
	var emptiest counterID
	least, left := float32(math.MaxFloat32), 16
	for id, c := range s.counters {
		if now >= c.ends {
			emptiest = id
			break
		}
		if c.smooth {
			c.share *= float32(c.ends-now) / float32(c.ends-c.at)
		}
		if c.share < least {
			emptiest, least = id, c.share
		}
		left--
		if left == 0 {
			break
		}
	}
	delete(s.counters, emptiest)
}

func (m *memory) reset(id counterID) {
	s := m.lock(id)
	defer s.mu.Unlock()
	delete(s.counters, id)
}
