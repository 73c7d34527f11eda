// Package ratelimit limits how fast each key may spend units: requests, attempts or
// amounts of money.
//
// A [Limiter] counts in bounded memory or, with [WithStore], in a store that several
// processes share, such as that of contrib/redisstore.
package ratelimit

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/belay/belay/core/internal/breaker"
	"github.com/belay/belay/core/internal/safelog"
)

// Limiter applies one limit to each key. It is safe for concurrent use, and runs no
// goroutine.
type Limiter struct {
	config
	name   string
	limit  Limit
	epoch  time.Time
	memory memory

	breaker    *breaker.Breaker
	nextReport pace
}

const maxNameLen = 64

// New returns a limiter. Its name, of up to 64 letters, digits, dots, dashes and
// underscores, shows in logs and keeps its counters in a store apart from others'.
func New(name string, limit Limit, opts ...Option) (*Limiter, error) {
	if name == "" || len(name) > maxNameLen || strings.ContainsFunc(name, func(c rune) bool {
		return (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') && !strings.ContainsRune("._-", c)
	}) {
		return nil, fmt.Errorf("ratelimit: the name %.80q is not 1 to %d letters, digits, dots, dashes and underscores", name, maxNameLen)
	}
	l := &Limiter{config: config{maxKeys: 100_000}, name: name, limit: limit, epoch: time.Now()}
	err := limit.validate()
	for _, opt := range opts {
		err = cmp.Or(err, opt(&l.config))
	}
	if err != nil {
		return nil, fmt.Errorf("ratelimit: %s: %w", name, err)
	}
	l.memory = newMemory(l.maxKeys)
	l.breaker = breaker.New(failuresToTrip, probeEvery)
	return l, nil
}

// Name returns the name given to [New].
func (l *Limiter) Name() string { return l.name }

// Allow spends one unit.
func (l *Limiter) Allow(ctx context.Context, key Key) Decision { return l.AllowN(ctx, key, 1) }

// AllowN spends cost units, all or none. A cost of zero only reads the counter.
//
// If ctx ends before the store answers, the request is refused whatever the
// [OnFailure], or a client could pass by hanging up.
func (l *Limiter) AllowN(ctx context.Context, key Key, cost int64) Decision {
	d, err := l.spend(ctx, key, cost)
	for _, hook := range l.hooks {
		hook(ctx, Event{Limiter: l.name, Decision: d, Err: err})
	}
	return d
}

// spend always decides. The error says what got in the way.
func (l *Limiter) spend(ctx context.Context, key Key, cost int64) (Decision, error) {
	limit, err := l.limitFor(ctx, key.Tenant)
	if err != nil {
		l.report(ctx, err)
		return Decision{}, err
	}
	if most := limit.capacity(); most == 0 || cost < 0 || cost > most {
		return Decision{Reason: ReasonNeverFits, Limit: most}, nil
	}
	id := key.id(limit.Algorithm)
	if l.store == nil {
		return decide(limit, cost, l.memory.take(id, limit, cost, l.now)), nil
	}

	if l.breaker.Allow() {
		var usage Usage
		if usage, err = l.store.Take(ctx, id.in(l.name), limit, cost); err == nil {
			l.breaker.Succeeded()
			return decide(limit, cost, usage), nil
		}
		if ended(ctx) {
			return Decision{Limit: limit.capacity()}, err
		}
		l.breaker.Failed()
		l.report(ctx, err)
	}
	d := Decision{Allowed: l.onFailure == FailOpen, Limit: limit.capacity()}
	if l.onFailure == FailLocal {
		d = decide(limit, cost, l.memory.take(id, limit, cost, l.now))
	}
	d.Degraded = true
	return d, err
}

// ended is true as soon as the deadline has passed, which a connection can notice
// before the context does.
func ended(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ctx.Err() != nil || ok && !time.Now().Before(deadline)
}

// Reset forgets what a key has spent, as after a successful log-in.
func (l *Limiter) Reset(ctx context.Context, key Key) error {
	limit, err := l.limitFor(ctx, key.Tenant)
	if err == nil {
		id := key.id(limit.Algorithm)
		if l.memory.reset(id); l.store != nil {
			err = l.store.Reset(ctx, id.in(l.name))
		}
	}
	if err != nil {
		return fmt.Errorf("ratelimit: %s: %w", l.name, err)
	}
	return nil
}

func (l *Limiter) limitFor(ctx context.Context, tenant string) (Limit, error) {
	if l.limitOf == nil {
		return l.limit, nil
	}
	limit, ok := l.limitOf(ctx, tenant)
	if !ok {
		return l.limit, nil
	}
	if err := limit.validate(); err != nil {
		return limit, fmt.Errorf("tenant %.80q: %w", tenant, err)
	}
	return limit, nil
}

func (l *Limiter) now() time.Duration { return time.Since(l.epoch) }

func (l *Limiter) report(ctx context.Context, err error) {
	if l.nextReport.due(l.now(), reportEvery) {
		safelog.Logger(l.log).LogAttrs(ctx, slog.LevelError, "ratelimit: requests cannot be counted",
			slog.String("limiter", l.name), slog.String("error", err.Error()))
	}
}
