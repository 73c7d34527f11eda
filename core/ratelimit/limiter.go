package ratelimit

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/breaker"
	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/safelog"
)

// Limiter applies one limit to each key. It is safe for concurrent use. It runs
// goroutines only while its store is being asked, and needs no closing.
type Limiter struct {
	config
	name   string
	limit  Limit
	epoch  time.Time
	seeds  [2]maphash.Seed // see Key.localID
	memory memory
	marks  memory // see markSet

	breaker *breaker.Breaker

	nextReport, nextSettleReport, nextDryRunReport throttle
	warnNoSettler                                  sync.Once
}

const maxNameLen = 64

// New returns a limiter. Its name, of up to 64 letters, digits, dots, dashes and
// underscores, shows in logs and keeps its counters in a store apart from others'.
func New(name string, limit Limit, opts ...Option) (*Limiter, error) {
	if !isValidName(name) {
		return nil, fmt.Errorf("ratelimit: the name %.80q is not 1 to %d letters, digits, dots, dashes and underscores", name, maxNameLen)
	}
	l := &Limiter{config: config{maxKeys: 100_000, timeout: 500 * time.Millisecond}, name: name, limit: limit, epoch: time.Now()}
	err := limit.validate()
	for _, opt := range opts {
		err = cmp.Or(err, opt(&l.config))
	}
	if err != nil {
		return nil, fmt.Errorf("ratelimit: %s: %w", name, err)
	}
	l.seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	l.memory = newMemory(l.maxKeys)
	l.marks = newMemory(l.maxKeys)
	l.breaker = breaker.New(failuresToTrip, probeEvery)
	return l, nil
}

func isValidName(name string) bool {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
	return name != "" && len(name) <= maxNameLen && strings.Trim(name, allowed) == ""
}

// Name returns the name given to [New].
func (l *Limiter) Name() string { return l.name }

// DryRun reports whether the limiter was made with [WithDryRun], for middleware that has
// reasons of its own to refuse.
func (l *Limiter) DryRun() bool { return l.dryRun }

// Allow spends one unit.
func (l *Limiter) Allow(ctx context.Context, key Key) Decision { return l.AllowN(ctx, key, 1) }

// AllowN spends cost units, all or none. A cost of zero only reads the counter.
//
// If ctx ends before the store answers, the request is refused whatever the
// [OnFailure], or a client could pass by hanging up.
func (l *Limiter) AllowN(ctx context.Context, key Key, cost int64) Decision {
	var s spending
	l.spend(ctx, key, cost, &s)
	return s.decision
}

// spend decides a request, fills in s, and tells the hooks.
func (l *Limiter) spend(ctx context.Context, key Key, cost int64, s *spending) {
	ctx = ctxval.Request(ctx)
	err := l.take(ctx, key, cost, s)
	if l.dryRun && !s.decision.Allowed {
		s.decision.Allowed, s.decision.DryRun = true, true
		if l.nextDryRunReport.due(l.now(), reportEvery) {
			safelog.Logger(l.log).LogAttrs(ctx, slog.LevelWarn, "ratelimit: dry run: requests would be refused",
				slog.String("limiter", l.name), slog.String("reason", s.decision.Reason.String()), slog.String("tenant", key.Tenant))
		}
	}
	for _, hook := range l.hooks {
		hook(ctx, Event{Limiter: l.name, Decision: s.decision, Err: err})
	}
}

// take always decides. The error says what got in the way.
func (l *Limiter) take(ctx context.Context, key Key, cost int64, s *spending) error {
	s.cost = cost
	limit, err := l.limitFor(ctx, key.Tenant)
	if err != nil {
		l.reportUncounted(ctx, err)
		return err
	}
	s.limit = limit
	capacity := limit.capacity()
	if capacity == 0 || cost < 0 || cost > capacity {
		s.decision = Decision{Reason: ReasonNeverFits, Limit: capacity}
		return nil
	}
	s.id = l.idOf(key, limit)
	if l.store != nil {
		return l.takeFromStore(ctx, s)
	}
	l.takeFromMemory(s)
	return nil
}

func (l *Limiter) idOf(key Key, limit Limit) counterID {
	if l.store == nil {
		return key.localID(limit.Algorithm, &l.seeds)
	}
	return key.id(limit.Algorithm)
}

func (l *Limiter) takeFromMemory(s *spending) {
	s.usage, s.receipt = l.memory.take(s.id, s.limit, s.cost, l.now)
	s.decision = decide(s.limit, s.cost, s.usage)
	if s.usage.Taken {
		s.where = inMemory
	}
}

// Reset forgets what a key has spent, as after a successful log-in. Charges made before
// it can no longer be refunded.
//
// The RateLimit middleware makes its own keys. To reset the counter of a request that
// it has charged, call web.ResetLimit.
func (l *Limiter) Reset(ctx context.Context, key Key) error {
	limit, err := l.limitFor(ctx, key.Tenant)
	if err != nil {
		return fmt.Errorf("ratelimit: %s: %w", l.name, err)
	}
	id := l.idOf(key, limit)
	l.memory.reset(id)
	if l.store == nil {
		return nil
	}
	_, err = l.startCall(ctx, func(ctx context.Context) (Usage, error) {
		return Usage{}, l.store.Reset(ctx, id.in(l.name))
	}).result()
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
