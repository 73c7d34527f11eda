package rules

import (
	"context"
	"time"
)

// WithCheckHook calls hook with the outcome of each check, for logs and metrics. Checks
// call it concurrently, and wait for it. Several hooks run in the order given.
func WithCheckHook(hook func(context.Context, CheckEvent)) Option {
	return func(c *config) {
		if hook == nil {
			panic("rules: WithCheckHook: the function is nil")
		}
		c.checkHooks = append(c.checkHooks, hook)
	}
}

// CheckEvent is a check that has been decided.
type CheckEvent struct {
	// Tenant is the request's, and so can be any text.
	Tenant   string
	Decision Decision
	// FromMemory says that a policy in memory decided, with no wait for a load.
	FromMemory bool
}

// WithLoadHook calls hook each time that the [Cache] or the [Store] gives rules or
// fails to. A cache that merely lacks them is not reported. The hook runs on the
// load's own goroutine, with no caller's context, and the load waits for it. Several
// hooks run in the order given.
func WithLoadHook(hook func(context.Context, LoadEvent)) Option {
	return func(c *config) {
		if hook == nil {
			panic("rules: WithLoadHook: the function is nil")
		}
		c.loadHooks = append(c.loadHooks, hook)
	}
}

// LoadEvent is an attempt to get a tenant's rules from one source, and compile them.
type LoadEvent struct {
	Tenant   string
	Source   LoadSource
	Duration time.Duration
	// Err is nil if the rules are in use. Its text holds no card number.
	Err error
}

// LoadSource is where rules were looked for. It is fit for a metric's label.
type LoadSource string

// The sources, in the order in which they are asked.
const (
	SourceCache LoadSource = "cache"
	SourceStore LoadSource = "store"
)

func (e *Engine) loaded(tenant string, source LoadSource, began instant, err error) {
	event := LoadEvent{Tenant: tenant, Source: source, Duration: e.now() - began}
	if err != nil {
		event.Err = &maskedError{err}
	}
	for _, hook := range e.loadHooks {
		hook(context.Background(), event)
	}
}

// maskedError masks card numbers, which a database can quote in its errors. It is
// used by pointer, so that a [Decision] can be compared whatever the cause is.
type maskedError struct{ cause error }

func (e *maskedError) Error() string { return hideCards(e.cause.Error()) }
func (e *maskedError) Unwrap() error { return e.cause }
