package ratelimit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// Option configures a [Limiter].
type Option func(*config) error

type config struct {
	store     Store
	onFailure OnFailure
	limitOf   func(context.Context, string) (Limit, bool)
	maxKeys   int
	timeout   time.Duration
	dryRun    bool
	log       *slog.Logger // nil for whatever is the default at the time
	hooks     []func(context.Context, Event)
}

// WithStore counts in s, together with every limiter of the same name there, and
// says what to do while s fails. By default a limiter counts in its own memory.
func WithStore(s Store, onFailure OnFailure) Option {
	return func(c *config) error {
		if s == nil {
			return errors.New("WithStore: the store is nil")
		}
		if onFailure < FailClosed || onFailure > FailLocal {
			return errors.New("WithStore: choose FailClosed, FailOpen or FailLocal")
		}
		c.store, c.onFailure = s, onFailure
		return nil
	}
}

// WithTimeout sets how long the store has to answer. The default is half a second. A store
// that takes longer has failed, and the [OnFailure] decides.
//
// A request whose own deadline is near waits for only half of the time that it has left,
// though for at least 50 ms, so that it has time to go on without the store.
func WithTimeout(d time.Duration) Option {
	return func(c *config) error {
		if d <= 0 {
			return fmt.Errorf("WithTimeout: %v is not above zero", d)
		}
		c.timeout = d
		return nil
	}
}

// WithDryRun counts as usual, but allows every request. One that would have been refused
// has [Decision.DryRun] set, and spends nothing. Use it to try a new limit on real traffic.
func WithDryRun() Option {
	return func(c *config) error {
		c.dryRun = true
		return nil
	}
}

// WithTenantLimits asks limitOf for the limit on every request, so it should answer
// from memory. False means the limiter's own limit. One that is not valid refuses
// the request as unavailable. If a limit's numbers change, what was spent stays.
func WithTenantLimits(limitOf func(ctx context.Context, tenant string) (Limit, bool)) Option {
	return func(c *config) error {
		c.limitOf = limitOf
		return nil
	}
}

// WithMaxKeys sets how many counters are kept in memory, at about 130 bytes each.
// The default is 100,000. Past it, a new key replaces one that has spent little.
func WithMaxKeys(n int) Option {
	return func(c *config) error {
		if n < 1 {
			return fmt.Errorf("WithMaxKeys: %d is less than 1", n)
		}
		c.maxKeys = n
		return nil
	}
}

// WithLogger sets where failures and a dry run's refusals are reported, each at most once
// in ten seconds. The default is [slog.Default]. The records are redacted, whether or not
// the logger is.
func WithLogger(log *slog.Logger) Option {
	return func(c *config) error {
		c.log = log
		return nil
	}
}

// WithHook calls hook with the outcome of each request to spend, for logs and metrics.
// Requests call it concurrently, and wait for it. Several hooks run in the order given.
func WithHook(hook func(context.Context, Event)) Option {
	return func(c *config) error {
		if hook == nil {
			return errors.New("WithHook: the function is nil")
		}
		c.hooks = append(c.hooks, hook)
		return nil
	}
}

// Event is a request to spend that has been decided.
type Event struct {
	// Limiter is the name given to [New].
	Limiter string
	// Decision is the outcome. [Reason.String] is fit for a metric's label.
	Decision Decision
	// Err is the store's error, or what is wrong with the tenant's limit. It is nil
	// if the store was not asked because it keeps failing; see [Decision.Degraded].
	Err error
}
