package relay

import (
	"sync"
	"sync/atomic"
	"time"
)

// commits is what the scheduler has been told of transactions that enqueue.
type commits struct {
	announced atomic.Bool

	mu       sync.Mutex
	expected int // rows whose commit no one will announce
	since    time.Time
}

// Wake tells the scheduler that rows have been committed. It is safe for concurrent use.
func (s *Scheduler) Wake() {
	s.commits.announced.Store(true)
	s.signal()
}

// Expect tells the scheduler that rows have been inserted by a transaction whose end no
// one will announce. The scheduler looks for them often at first, and less and less often
// as time passes. It is safe for concurrent use.
func (s *Scheduler) Expect(rows int) {
	s.commits.mu.Lock()
	s.commits.expected += rows
	s.commits.since = time.Now()
	s.commits.mu.Unlock()
	s.Wake()
}

// pauseAfter returns how long to wait for the next look, after one that found that many rows.
func (c *commits) pauseAfter(found int, interval time.Duration) time.Duration {
	const shortest = 500 * time.Microsecond
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expected -= found
	pause := max(time.Since(c.since)/16, shortest)
	if c.expected <= 0 || pause >= interval {
		c.expected = 0
		return interval
	}
	return pause
}
