package rules

import (
	"time"

	"github.com/belay/belay/core/internal/backoff"
)

// entry is what an engine knows of a tenant. It is immutable.
type entry struct {
	policy *Policy // the last good one, or nil

	reloadAt    instant // when the next check starts a load
	freshUntil  instant
	usableUntil instant // later than freshUntil only while the store fails
	failures    int     // of loads, in a row
	err         error   // why the last load failed
}

func (e *entry) usable(now instant) bool { return e != nil && e.policy != nil && now < e.usableUntil }

// loadedEntry counts the TTL from when the load began.
func loadedEntry(policy *Policy, began instant, ttl time.Duration) *entry {
	return &entry{policy: policy, reloadAt: began + ttl - ttl/5, freshUntil: began + ttl, usableUntil: began + ttl}
}

// loadBackoff paces the loads of one tenant while they fail.
var loadBackoff = backoff.Policy{Base: 200 * time.Millisecond, Max: 5 * time.Second, Jitter: 0.5}

// failedEntry follows old, which may be nil, after a load has failed.
func failedEntry(old *entry, now instant, staleFor time.Duration, err error) *entry {
	var e entry
	if old != nil {
		e = *old
	}
	e.err = err
	e.usableUntil = e.freshUntil + staleFor
	if now >= e.usableUntil {
		e.policy = nil
	}
	e.failures++
	e.reloadAt = now + loadBackoff.Delay(e.failures)
	return &e
}
