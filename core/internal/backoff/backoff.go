// Package backoff paces every loop in core that tries again after a failure.
//
// The pause doubles with each failure in a row, up to a maximum. A random share of it,
// the jitter, is then taken off, so that callers that failed together do not all come
// back at the same moment.
package backoff

import (
	"context"
	"math"
	"math/rand/v2"
	"time"
)

// Policy describes a series of pauses.
type Policy struct {
	// Base is the pause after the first failure.
	Base time.Duration
	// Max is the longest pause. Zero means an hour.
	Max time.Duration
	// Jitter is the largest share of a pause that is taken off at random. A value
	// outside the range from 0 to 1 counts as the nearer end of it.
	Jitter float64
}

// Delay returns the pause after that many failures in a row, counted from 1. It is
// never negative, and never longer than Max.
func (p Policy) Delay(failures int) time.Duration {
	pause := p.Max
	if pause == 0 {
		pause = time.Hour
	}
	// Doubling in floating point cannot overflow, however many failures there were.
	// After 64 doublings, even one nanosecond is longer than any Duration.
	doublings := min(max(failures, 1)-1, 64)
	doubled := math.Ldexp(float64(max(p.Base, 0)), doublings)
	if doubled < float64(pause) {
		pause = time.Duration(doubled)
	}
	if pause <= 0 {
		return 0
	}
	if p.Jitter > 0 {
		share := min(p.Jitter, 1) * rand.Float64() //nolint:gosec // Jitter is no secret.
		pause -= time.Duration(float64(pause) * share)
	}
	return max(pause, 0)
}

// Wait pauses for [Policy.Delay]. It returns false, at once, if ctx ends first.
func (p Policy) Wait(ctx context.Context, failures int) bool {
	return Sleep(ctx, p.Delay(failures))
}

// Sleep pauses for d. It returns false, at once, if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
