package rules

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/core/internal/breaker"
	"github.com/belay/belay/core/internal/ctxval"
)

// Engine decides requests by the rules in a store. It is safe for concurrent use.
// It runs goroutines only while it loads rules, and needs no closing.
type Engine struct {
	config
	store     Store
	epoch     time.Time
	compiled  compiledSets
	loadSlots chan struct{} // one for each load that is under way

	// Until this instant the cache may hold rules that are known to be old.
	bypassCacheUntil atomic.Int64

	mu      sync.Mutex
	memory  memory // Its get needs no lock.
	flights map[string]*flight
	breaker *breaker.Breaker
	outage  error // the last failure that counted towards opening the breaker
}

// instant is a time on the monotonic clock, since the engine was made.
type instant = time.Duration

// flight is a load that any number of checks wait for. Its result is kept only if
// it is still in Engine.flights when it ends.
type flight struct {
	done   chan struct{}
	result *entry
}

const (
	maxLoads   = 64     // at once; others wait their turn
	maxFlights = 10_000 // loading or waiting; past it, a cold check is denied at once
)

var errTooManyLoads = fmt.Errorf("rules: %d tenants are already waiting for their rules", maxFlights)

// NewEngine returns an engine that loads each tenant's rules from s on first use.
// It panics if s is nil or an option is bad.
func NewEngine(s Store, opts ...Option) *Engine {
	if s == nil {
		panic("rules: NewEngine: the store is nil")
	}
	e := &Engine{
		config: newConfig(opts), store: s, epoch: time.Now(),
		loadSlots: make(chan struct{}, maxLoads), flights: make(map[string]*flight),
		breaker: breaker.New(outageTenants, outagePace),
	}
	e.memory.limit = e.maxTenants
	if n, ok := s.(Notifier); ok {
		n.Notify(func(tenants ...string) {
			e.bypassCache()
			e.forget(tenants...)
		})
	}
	if n, ok := e.cache.(Notifier); ok {
		n.Notify(e.forget)
	}
	return e
}

// Check decides a request. It denies with [ReasonUnavailable] if ctx is done, or if
// the tenant's rules cannot be loaded or do not compile. The empty tenant is a
// tenant like any other.
//
// Concurrent checks of a tenant that is not in memory share one load, which has
// neither the deadline nor the values of any caller's context.
func (e *Engine) Check(ctx context.Context, r Request) Decision {
	d, fromMemory := e.decide(ctx, &r)
	if e.dryRun && !d.Allowed {
		d.Allowed, d.DryRun = true, true
	}
	if d.DryRun || len(e.checkHooks) > 0 {
		e.reportCheck(ctxval.Request(ctx), &r, d, fromMemory)
	}
	return d
}

// reportCheck logs a dry run's denial, and calls the hooks.
func (e *Engine) reportCheck(ctx context.Context, r *Request, d Decision, fromMemory bool) {
	if d.DryRun {
		e.logger().LogAttrs(ctx, slog.LevelWarn, "rules: dry run: the request would be denied",
			slog.String("reason", d.Reason.String()), slog.String("rule_id", d.RuleID), slog.Any("request", r.LogValue()))
	}
	for _, hook := range e.checkHooks {
		hook(ctx, CheckEvent{Tenant: r.Tenant, Decision: d, FromMemory: fromMemory})
	}
}

// DryRun reports whether the engine was made with [WithDryRun], for middleware that
// has reasons of its own to refuse.
func (e *Engine) DryRun() bool { return e.dryRun }

func (e *Engine) decide(ctx context.Context, r *Request) (d Decision, fromMemory bool) {
	if len(r.Tenant) > MaxTenantLen {
		return Decision{Reason: ReasonBadTenant}, false
	}
	if err := ctx.Err(); err != nil {
		return Decision{Err: err}, false
	}
	known, now := e.memory.get(r.Tenant), e.now()
	fromMemory = known.usable(now)
	if known == nil || now >= known.reloadAt {
		known, now = e.reload(ctxval.Request(ctx), r.Tenant, now)
	}
	if !known.usable(now) {
		return Decision{Err: known.err}, false
	}
	d = known.policy.decide(r, e.missing, e.keys)
	d.Stale = now >= known.freshUntil
	return d, fromMemory
}

func (e *Engine) now() instant { return time.Since(e.epoch) }

// reload starts a load if one is due, and waits for it unless the rules in memory
// will do. It returns the entry to use, and the time by which to judge it.
func (e *Engine) reload(ctx context.Context, tenant string, now instant) (*entry, instant) {
	known, f := e.join(tenant, now)
	if f == nil || known.usable(now) {
		return known, now
	}
	select {
	case <-f.done:
		if f.result.failures == 0 {
			return f.result, 0 // Nothing is fresher, even if the load outlasted the TTL.
		}
		return f.result, e.now()
	case <-ctx.Done():
		return &entry{err: ctx.Err()}, now
	}
}

// join returns what is known of a tenant, and the load that will replace it, if any.
func (e *Engine) join(tenant string, now instant) (*entry, *flight) {
	e.mu.Lock()
	defer e.mu.Unlock()
	known := e.memory.get(tenant)
	if known != nil && now < known.reloadAt {
		return known, nil
	}
	if f := e.flights[tenant]; f != nil {
		return known, f
	}
	cold := known == nil || known.policy == nil
	if cold && len(e.flights) >= maxFlights {
		return &entry{err: errTooManyLoads}, nil
	}
	if cold && !e.breaker.Allow() {
		return &entry{err: e.outage}, nil
	}
	name, f := strings.Clone(tenant), &flight{done: make(chan struct{})}
	e.flights[name] = f
	go e.runFlight(name, f, known)
	return known, f
}

// runFlight loads a tenant's rules, and gives the result to the checks that wait for f.
func (e *Engine) runFlight(tenant string, f *flight, old *entry) {
	defer close(f.done)
	began := e.now()
	policy, err := e.load(tenant)
	if err == nil {
		f.result = loadedEntry(policy, began, e.ttlOf(policy))
	} else {
		f.result = failedEntry(old, e.now(), e.staleAfter(err), &maskedError{err})
		e.report(slog.LevelError, "rules: a tenant's rules are unavailable", tenant, err)
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	e.noteLoad(f.result, err)
	if e.flights[tenant] == f {
		delete(e.flights, tenant)
		e.memory.put(tenant, f.result)
	}
}

// Invalidate makes the engine load a tenant's rules anew. Call it after the change
// is committed to the store. A check that starts after it returns never sees older
// rules, even if it returns an error.
//
// The error is the [Cache]'s, and means that other engines may keep the older rules
// until their TTL ends. Calling again is safe.
func (e *Engine) Invalidate(ctx context.Context, tenant string) error {
	// Memory goes last, or a load in between could refill it from the cache.
	defer e.forget(tenant)
	if e.cache == nil {
		return nil
	}
	_, err := callWithin(ctx, e.loadTimeout, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, e.cache.Invalidate(ctx, tenant)
	})
	if err != nil {
		e.bypassCache()
		return fmt.Errorf("rules: invalidating the cache: %w", err)
	}
	return nil
}

// bypassCache sends loads to the store until all that is in the cache, or on its
// way there, has expired.
func (e *Engine) bypassCache() {
	e.bypassCacheUntil.Store(int64(e.now() + max(e.ttl, e.emptyTTL) + 2*e.loadTimeout))
}

// forget drops the policies of some tenants, or of all. The result of a load that is under way
// for one of them is not kept.
func (e *Engine) forget(tenants ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.breaker.Succeeded() // A change was just written, so the store is up.
	if len(tenants) == 0 {
		clear(e.flights)
		e.memory.clear()
	}
	for _, tenant := range tenants {
		delete(e.flights, tenant)
		e.memory.remove(tenant)
	}
}

func (e *Engine) report(level slog.Level, message, tenant string, err error) {
	e.logger().LogAttrs(context.Background(), level, message, slog.String("tenant", tenant), slog.String("error", hideCards(err.Error())))
}
