package idempotent

import (
	"time"

	"github.com/belay/belay/core/internal/backoff"
)

// Backoff is a pause that doubles with each failure.
type Backoff struct {
	// Base is the pause after the first failure.
	Base time.Duration
	// Max is the longest pause. Zero means an hour.
	Max time.Duration
	// Jitter is the largest share of a pause, from 0 to 1, that is taken off at
	// random, so that what failed together does not come back together.
	Jitter float64
}

// Delay returns the pause after that many failures in a row, counted from 1. It is
// never negative, whatever the fields hold.
func (b Backoff) Delay(failures int) time.Duration {
	return backoff.Policy(b).Delay(failures)
}

func (b Backoff) valid() bool {
	return b.Base >= 0 && (b.Max == 0 || b.Max >= b.Base) && b.Jitter >= 0 && b.Jitter <= 1
}
