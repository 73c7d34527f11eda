package rules

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/belay/belay/core/internal/safelog"
)

// Option configures an [Engine]. A bad one panics in [NewEngine], and not on a
// request.
type Option func(*config)

type config struct {
	missing    missingMode
	dryRun     bool
	keys       []*CardKey
	cache      Cache
	log        *slog.Logger // nil for whatever is the default at the time
	checkHooks []func(context.Context, CheckEvent)
	loadHooks  []func(context.Context, LoadEvent)

	ttl, emptyTTL, staleFor, loadTimeout time.Duration
	maxTenants                           int
}

func newConfig(opts []Option) config {
	c := config{ttl: time.Minute, loadTimeout: 5 * time.Second, maxTenants: 10_000}
	for _, opt := range opts {
		opt(&c)
	}
	if c.emptyTTL == 0 {
		c.emptyTTL = min(c.ttl, 10*time.Second)
	}
	return c
}

func (c *config) logger() *slog.Logger { return safelog.Logger(c.log) }

func inRange(option string, d time.Duration) time.Duration {
	if d <= 0 || d > 365*24*time.Hour {
		panic(fmt.Sprintf("rules: %s: %v is not above zero and at most a year", option, d))
	}
	return d
}

// WithMissingSignalsMatch counts a signal that a request lacks as matching that one
// condition of a deny rule. The rule's other conditions must still match. A request so
// denied has [ReasonMissingSignal]. By default, such a rule does not match.
//
// For example, a rule that lists a card and the route /pay then denies a request to /pay
// that has no card, and leaves other requests alone.
func WithMissingSignalsMatch() Option {
	return func(c *config) { c.missing = max(c.missing, missingMatches) }
}

// WithStrictSignals denies a request that lacks a signal that any deny rule lists,
// with [ReasonMissingSignal], whether or not the rule's other signals match. One rule
// that names a card therefore denies all requests that have none. Most services want
// [WithMissingSignalsMatch], which this option overrides.
//
// The allowlist exempts a request from this as it does from the rule itself. A rule that
// has expired, or that is confined to other methods or routes, does not count.
func WithStrictSignals() Option { return func(c *config) { c.missing = missingDenies } }

// WithDryRun allows every request, even if the rules are unavailable. One that
// would have been denied is logged, and has [Decision.DryRun] set.
func WithDryRun() Option { return func(c *config) { c.dryRun = true } }

// WithCardKeys gives the engine the keys of hashed cards. If a tenant's rules use a
// key that it lacks, the tenant's requests that have a card are denied as
// unavailable. To rotate a key, give both the old and the new.
func WithCardKeys(keys ...*CardKey) Option {
	return func(c *config) {
		if slices.Contains(keys, nil) {
			panic("rules: WithCardKeys: a key is nil")
		}
		c.keys = append(c.keys, keys...)
	}
}

// WithCache looks for rules in cache before the store. A change that nobody
// invalidates can then take twice the TTL to show.
func WithCache(cache Cache) Option {
	return func(c *config) {
		if cache == nil {
			panic("rules: WithCache: the cache is nil")
		}
		c.cache = cache
	}
}

// WithTTL sets how long loaded rules are used. The default is a minute. A check in
// the last fifth of that time reloads them in the background, so a busy tenant
// never waits.
func WithTTL(d time.Duration) Option { return func(c *config) { c.ttl = inRange("WithTTL", d) } }

// WithEmptyTTL is [WithTTL] for tenants that have no rules. The default is ten
// seconds, or the TTL if that is shorter.
func WithEmptyTTL(d time.Duration) Option {
	return func(c *config) { c.emptyTTL = inRange("WithEmptyTTL", d) }
}

// WithStaleFor uses a tenant's last good policy for up to d past its TTL, while the
// store fails. It does not bring back rules that were invalidated, or that were
// replaced by a set that does not compile.
func WithStaleFor(d time.Duration) Option {
	return func(c *config) { c.staleFor = inRange("WithStaleFor", d) }
}

// WithLoadTimeout sets how long the store has to answer. The default is five
// seconds. A [Cache] has a fifth of that.
func WithLoadTimeout(d time.Duration) Option {
	return func(c *config) { c.loadTimeout = inRange("WithLoadTimeout", d) }
}

// WithMaxTenants sets how many tenants' policies stay in memory. The default is
// 10,000. As many tenants without rules are remembered apart from them.
func WithMaxTenants(n int) Option {
	return func(c *config) {
		if n < 1 {
			panic(fmt.Sprintf("rules: WithMaxTenants: %d is less than 1", n))
		}
		c.maxTenants = n
	}
}

// WithLogger sets where failed loads and dry-run denials are reported. The default
// is [slog.Default]. The records are redacted, whether or not the logger is.
func WithLogger(log *slog.Logger) Option { return func(c *config) { c.log = log } }
