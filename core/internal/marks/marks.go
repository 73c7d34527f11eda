// Package marks lets the RateLimit middleware remember facts beside a limiter's counters,
// so that every instance that shares the counters knows them too. Package ratelimit
// provides the storage, and this package keeps that out of its public API.
package marks

import (
	"context"
	"time"
)

// Set is a set of names that expire. It is safe for concurrent use. It may forget a name
// early, as a limiter may forget a counter, but it never has one that was not added.
type Set interface {
	// Add keeps name for at least life. Adding a name again soon asks no store.
	Add(ctx context.Context, name string, life time.Duration)
	// HasLocally reports whether this process has added name.
	HasLocally(name string) bool
	// HasShared reports whether the limiter's store has name.
	HasShared(ctx context.Context, name string) bool
	// IsShared reports whether the limiter has a store.
	IsShared() bool
}

// Of returns the set of a *ratelimit.Limiter. Package ratelimit assigns it, and its
// parameter cannot name that type because ratelimit imports this package.
var Of func(limiter interface{ Name() string }) Set
