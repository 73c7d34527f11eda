package rules

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// storeError is a failure to get an answer, as opposed to an answer that is wrong.
type storeError struct{ error }

func (e storeError) Unwrap() error { return e.error }

func isStoreError(err error) bool { return errors.As(err, new(storeError)) }

// staleAfter returns how long the last good policy may still be used after a load failed with err.
func (e *Engine) staleAfter(err error) time.Duration {
	if isStoreError(err) {
		return e.staleFor
	}
	return 0
}

func (e *Engine) ttlOf(p *Policy) time.Duration {
	if p.empty() {
		return e.emptyTTL
	}
	return e.ttl
}

// load gets a tenant's policy from the cache or, failing that, the store.
func (e *Engine) load(tenant string) (*Policy, error) {
	began := e.now()
	select {
	case e.loadSlots <- struct{}{}:
		defer func() { <-e.loadSlots }()
	case <-time.After(e.loadTimeout):
		err := fmt.Errorf("%d other loads kept the store busy for %v", maxLoads, e.loadTimeout)
		e.loaded(tenant, SourceStore, began, err)
		return nil, storeError{err}
	}
	policy, keep := e.fromCache(tenant)
	if policy == nil {
		var err error
		policy, err = e.fromStore(tenant, keep)
		if err != nil {
			return nil, err
		}
	}
	for _, use := range policy.cardKeys {
		if keyWithID(e.keys, use.id) != nil {
			continue
		}
		message := "rules: a dry run cannot compare a tenant's cards"
		if use.enforced {
			message = "rules: a tenant's requests with a card will be denied"
		}
		e.report(slog.LevelError, message, tenant, fmt.Errorf("WithCardKeys was not given the key %x", use.id))
	}
	return policy, nil
}

func (e *Engine) fromStore(tenant string, keep func(RuleSet, time.Duration)) (*Policy, error) {
	began := e.now()
	set, err := callWithin(context.Background(), e.loadTimeout, func(ctx context.Context) (RuleSet, error) {
		return e.store.Load(ctx, tenant)
	})
	if err != nil {
		e.loaded(tenant, SourceStore, began, err)
		return nil, storeError{err}
	}
	policy, err := e.compiled.get(set)
	e.loaded(tenant, SourceStore, began, err)
	if err == nil {
		keep(set, e.ttlOf(policy))
	}
	return policy, err
}

// fromCache returns the cached policy or, if there is none, a function that offers
// the cache the rules from the store.
func (e *Engine) fromCache(tenant string) (_ *Policy, keep func(RuleSet, time.Duration)) {
	skip := func(RuleSet, time.Duration) {}
	if e.cache == nil || e.now() < instant(e.bypassCacheUntil.Load()) {
		return nil, skip
	}
	type answer struct {
		set     *RuleSet
		version string
	}
	const failed = "rules: the cache failed"
	began, timeout := e.now(), e.loadTimeout/5
	got, err := callWithin(context.Background(), timeout, func(ctx context.Context) (a answer, err error) {
		a.set, a.version, err = e.cache.Get(ctx, tenant)
		return a, err
	})
	var policy *Policy
	if err == nil && got.set != nil {
		policy, err = e.compiled.get(*got.set)
	}
	if policy != nil || err != nil {
		e.loaded(tenant, SourceCache, began, err)
	}
	if err != nil {
		e.report(slog.LevelWarn, failed, tenant, err)
		return nil, skip
	}
	return policy, func(set RuleSet, ttl time.Duration) {
		_, err := callWithin(context.Background(), timeout, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, e.cache.Put(ctx, tenant, got.version, set, ttl)
		})
		if err != nil {
			e.report(slog.LevelWarn, failed, tenant, err)
		}
	}
}

// callWithin calls a store or a cache. It returns on time even if call ignores its
// context, and turns a panic into an error.
func callWithin[T any](ctx context.Context, timeout time.Duration, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var result T
	done := make(chan error, 1)
	go func() {
		err := errors.New("the call ended its goroutine")
		defer func() {
			if p := recover(); p != nil {
				err = fmt.Errorf("panic: %v", p)
			}
			done <- err
		}()
		result, err = call(ctx)
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

// Each tenant backs off by itself, but that does nothing against a stream of new names.
// So once outageTenants have begun to fail since the store last answered, a breaker
// allows only one load in each outagePace for the tenants that have no policy.
const (
	outageTenants = 32
	outagePace    = 100 * time.Millisecond
)

// noteLoad tells the breaker how a load ended. A tenant counts once, however often it fails.
func (e *Engine) noteLoad(result *entry, err error) {
	if !isStoreError(err) {
		e.breaker.Succeeded()
	} else if result.failures == 1 {
		e.outage = result.err
		e.breaker.Failed()
	}
}
