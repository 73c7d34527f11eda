package relay

import (
	"time"

	"github.com/belay/belay/core/internal/backoff"
)

// retryBackoff paces the attempts of one row.
var retryBackoff = backoff.Policy{Base: 50 * time.Millisecond, Max: 5 * time.Second, Jitter: 0.5}

const (
	// retryBatch is how many retries start at once.
	retryBatch = 256
	// retryRest is how many times as long as it took to record refusals the scheduler then
	// leaves retries alone. So however many rows keep failing, they take a small share of
	// its time.
	retryRest = 20
)

// retryClock says when to look for rows that are due. The table has their exact times, so
// the clock only needs to know roughly whether there are any.
type retryClock struct {
	due     time.Time
	until   time.Time // by when every row that this scheduler held will have come due
	running int       // retries that have started and not ended
	more    bool      // whether the last look may have left due rows behind
}

// looked notes a look that started that many retries.
func (c *retryClock) looked(started int, interval time.Duration) {
	now := time.Now()
	c.running += started
	c.more = started >= retryBatch
	if started > 0 || now.Before(c.until) {
		interval = min(interval, retryBackoff.Base)
	}
	c.due = now.Add(interval)
}

// held notes a row that will be due after delay.
func (c *retryClock) held(delay time.Duration) {
	due := time.Now().Add(delay)
	c.due = earliest(c.due, due)
	c.until = latest(c.until, due)
}

// ended notes retries that have ended, and how long it took to record those that failed.
func (c *retryClock) ended(succeeded, failed int, took time.Duration) {
	c.running -= succeeded + failed
	now := time.Now()
	switch {
	case failed > succeeded:
		rest := latest(c.due, now).Add(retryRest * took)
		c.due = earliest(rest, now.Add(retryBackoff.Max))
	case succeeded > 0 && c.more: // The broker is back.
		c.due = now
	}
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
