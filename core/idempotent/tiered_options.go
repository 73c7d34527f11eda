package idempotent

import (
	"fmt"
	"time"
)

// TieredOption configures [NewTiered], which panics on a bad one.
type TieredOption func(*tieredConfig)

type tieredConfig struct {
	localBytes   int64
	front        Store
	frontTimeout time.Duration
	failures     int
	pause        time.Duration
}

// WithLocalCache keeps up to maxBytes of records in this process, counting 200 bytes
// for each beyond its contents. A key is let in the second time that it is seen, so
// keys that are never retried push nothing out. The Bloom filter that remembers the
// first time takes a further maxBytes/64, and 16 MiB at most.
func WithLocalCache(maxBytes int64) TieredOption {
	return func(c *tieredConfig) {
		if maxBytes < 1 {
			panic(fmt.Sprintf("idempotent: WithLocalCache: %d is not positive", maxBytes))
		}
		c.localBytes = maxBytes
	}
}

// WithFront asks s before the authority, and leaves the authority's results there.
// Nothing else may use the same keys in s. Any [Store] will do, but one that is not built on
// [Claim] takes a second call to fill.
func WithFront(s Store) TieredOption {
	return func(c *tieredConfig) {
		if s == nil || c.front != nil {
			panic("idempotent: WithFront: a Tiered store takes one front, which is not nil")
		}
		c.front = s
	}
}

// WithFrontTimeout sets how long a call waits for the front, once to ask it and once
// to fill it, whatever time-outs its client has. The default is 250 ms.
func WithFrontTimeout(d time.Duration) TieredOption {
	return func(c *tieredConfig) {
		if d <= 0 {
			panic(fmt.Sprintf("idempotent: WithFrontTimeout: %v is not positive", d))
		}
		c.frontTimeout = d
	}
}

// WithBreaker skips the front after that many failures in a row. From then on, one
// call in each pause probes it, until one succeeds. The default is 3 and a second.
func WithBreaker(failures int, pause time.Duration) TieredOption {
	return func(c *tieredConfig) {
		if failures < 1 || pause <= 0 {
			panic(fmt.Sprintf("idempotent: WithBreaker: %d and %v are not both positive", failures, pause))
		}
		c.failures, c.pause = failures, pause
	}
}
