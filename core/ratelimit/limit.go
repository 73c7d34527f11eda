package ratelimit

import (
	"errors"
	"fmt"
	"time"
)

// Algorithm is a way to count.
type Algorithm uint8

// The algorithms, which the functions of the like names describe.
const (
	AlgorithmWindow Algorithm = iota + 1
	AlgorithmSmooth
	AlgorithmLockout
)

// Limit is how many units one key may spend. Make one with [Window], [Smooth] or
// [Lockout]. A Count of zero refuses everything.
//
// Count and Burst can be up to 10¹⁴, and Period from a millisecond to 366 days.
type Limit struct {
	Algorithm Algorithm
	Count     int64
	Period    time.Duration
	// Burst is the most that can be spent at once. Only a smooth limit has one.
	Burst int64
}

// Window allows count units in a window of period, which opens with a key's first
// request and closes on time. Up to twice count can pass around a window's end.
func Window(count int64, period time.Duration) Limit {
	return Limit{Algorithm: AlgorithmWindow, Count: count, Period: period}
}

// Smooth allows burst units at once, and gives them back evenly, count in each
// period. It is a token bucket.
func Smooth(count int64, period time.Duration, burst int64) Limit {
	return Limit{Algorithm: AlgorithmSmooth, Count: count, Period: period, Burst: burst}
}

// Lockout is a [Window] that each request, allowed or not, keeps open for another
// period. It suits attempts to log in; see [Limiter.Reset] and web.ResetLimit.
func Lockout(count int64, period time.Duration) Limit {
	return Limit{Algorithm: AlgorithmLockout, Count: count, Period: period}
}

const (
	maxCount  = 1e14 // A float64 then counts in sixty-fourths of a unit, or finer.
	maxPeriod = 366 * 24 * time.Hour
)

func (l Limit) validate() error {
	smooth := l.Algorithm == AlgorithmSmooth
	switch {
	case l.Algorithm < AlgorithmWindow || l.Algorithm > AlgorithmLockout:
		return errors.New("the limit was not made by Window, Smooth or Lockout")
	case l.Count < 0 || l.Count > maxCount:
		return fmt.Errorf("the count %d is not between 0 and %d", l.Count, int64(maxCount))
	case l.Period < time.Millisecond || l.Period > maxPeriod:
		return fmt.Errorf("the period %v is not between a millisecond and 366 days", l.Period)
	case !smooth && l.Burst != 0:
		return errors.New("only a smooth limit has a burst")
	case !smooth || l.Count == 0:
		return nil
	case l.Burst < 1 || l.Burst > maxCount:
		return fmt.Errorf("the burst %d is not between 1 and %d", l.Burst, int64(maxCount))
	case float64(l.Burst)*float64(l.Period)/float64(l.Count) > float64(maxPeriod):
		return fmt.Errorf("the burst %d would take over 366 days to come back", l.Burst)
	}
	return nil
}

// capacity is the most that a key can have spent.
func (l Limit) capacity() int64 {
	if l.Algorithm == AlgorithmSmooth && l.Count > 0 {
		return l.Burst
	}
	return l.Count
}

// ceiling is capacity with room for rounding, which would otherwise refuse a client
// that waited exactly as long as it was told. The room is under a tenth of a unit.
func (l Limit) ceiling() float64 { return float64(l.capacity()) * (1 + 0x1p-50) }

// givenBackIn is how many units a smooth limit gives back in d.
func (l Limit) givenBackIn(d time.Duration) float64 {
	return float64(d) * float64(l.Count) / float64(l.Period)
}

// timeFor is how long a smooth limit takes to give units back, in whole microseconds.
func (l Limit) timeFor(units float64) time.Duration {
	// After a change of limit, a key can have spent more than comes back in any Duration.
	exact := min(max(units, 0)*float64(l.Period)/float64(l.Count), float64(2*maxPeriod))
	d := time.Duration(exact).Truncate(time.Microsecond)
	if float64(d) < exact {
		d += time.Microsecond
	}
	return d
}
