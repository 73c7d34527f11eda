package gate

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/marks"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
)

// A retry must get its replay even when its caller is past the limit. Only the guard, which
// is the Idempotent middleware further in, can tell a retry. The limiter does not ask the
// guard's store itself, since the replay would then skip the authentication and the rules
// that lie between the two. It passes the request on, marked as past the limit, and the
// guard answers a retry and stops anything else.
//
// That is safe only if a guard does stand before the handler. The limiter passes a request
// on in two cases:
//
//   - The front can see the guard in the framework's chain; see [Target.Guarded].
//   - The same caller has sent the same method and URL before, and that request reached a
//     guard. The limiter keeps a mark of this beside its counters, so that all instances
//     know it, for as long as the guard keeps keys.
//
// A mark can mislead, if the program's own middleware chooses for each request whether to
// call the guard. The limiter notices afterwards, logs it, and stops trusting that mark.

// Target is what a request is addressed to.
type Target struct {
	Method, Host string
	// Path and Query are percent-encoded.
	Path, Query string
	// HasKey says that the request has an idempotency key in one of the usual headers.
	HasKey bool
	// Guarded says that the request has such a key, and is certain to meet a guard before
	// any code of the program's own.
	Guarded bool
	// Final says that the front cannot pass on a request that is past the limit.
	Final bool
}

// The allowance for look-ups, for each caller. One that finds no retry costs ten times as
// much as one that does. So a caller has 50 at once and 10 a second for keys that are new,
// or about ten times that for true retries.
const (
	lookUpBurst     = 500
	lookUpPerSecond = 100
	missCost        = 10
	hitCost         = 1
)

// maxStrikes is how many requests may miss the guard in a day before their mark is no
// longer trusted. A few are innocent: middleware before the guard can refuse them.
const maxStrikes = 3

// retries is what one gate counts, in its own memory, of the requests that are past its limit.
type retries struct {
	once             sync.Once
	lookUps, strikes *ratelimit.Limiter
}

func (r *retries) init() {
	r.once.Do(func() {
		// These limits are valid, so neither call can fail.
		r.lookUps, _ = ratelimit.New("look-ups", ratelimit.Smooth(lookUpPerSecond, time.Second, lookUpBurst))
		r.strikes, _ = ratelimit.New("strikes", ratelimit.Window(maxStrikes, 24*time.Hour))
	})
}

// PastLimit reports whether the limiter refused the request, and it goes on only in case
// it is a retry. The front must then hide what the rest of the chain answers, unless
// [Pass.Shows] it. Otherwise a caller that is locked out could go on trying passwords on
// an authentication further in, and tell a 401 from a 429.
func (p *Pass) PastLimit() bool { return p.refusal != nil }

// Shows reports whether a response with this status, from the rest of the chain, goes to
// the client of a request that is past the limit. The guard's answer to a retry does. So
// does a success that no guard saw, since its client must learn that it took effect.
func (p *Pass) Shows(status int) bool {
	return p.entry.AnsweredRetry() || !p.entry.MetGuard() && status < 400
}

// passIfRetry lets a request that was refused go on if a guard might have its answer.
func (p *Pass) passIfRetry(refusal *request.Refusal) (*Pass, *request.Refusal) {
	if p.target.Final {
		return nil, refusal
	}
	p.retries.init()
	if !p.target.Guarded && !p.isMarked() {
		return nil, refusal
	}
	p.lookUp = p.retries.lookUps.Charge(p.ctx, p.entry.Key, missCost)
	if d := p.lookUp.Decision(); !d.Allowed {
		// If this is a retry, the limit's own Retry-After could outlast its key.
		return nil, rateLimited(d.RetryAfter)
	}
	p.entry.Refused = true
	p.ctx, p.refusal = &p.entry, refusal
	return p, nil
}

func (p *Pass) endPastLimit(status int) *request.Refusal {
	switch {
	case p.entry.AnsweredRetry():
		_ = p.lookUp.Settle(p.ctx, hitCost) // In memory, it cannot fail.
		return nil
	case p.entry.MetGuard():
		return p.refusal
	case status >= 400:
		p.strike(1)
		return p.refusal
	}
	p.strike(maxStrikes)
	p.scope.Logger(p.ctx).ErrorContext(p.ctx, "web: a request that is past its limit was answered without meeting the "+
		"Idempotent middleware, which earlier requests to its URL met; apply Idempotent to every request of a route, "+
		"or mount RateLimit directly before it", "rate_limiter", p.entry.Limiter.Name())
	return nil
}

func (p *Pass) strike(n int64) {
	charge := p.retries.strikes.Charge(p.ctx, ratelimit.Key{Name: p.markName()}, 0)
	_ = charge.Settle(p.ctx, n) // Unlike a charge, a settlement counts even past the limit.
}

// ReachedGuard marks the request's caller and URL as leading to a guard.
func (p *Pass) ReachedGuard(ctx context.Context, keyTTL time.Duration) {
	marks.Of(p.entry.Limiter).Add(ctx, p.markName(), keyTTL)
}

func (p *Pass) isMarked() bool {
	name, set := p.markName(), marks.Of(p.entry.Limiter)
	if p.retries.strikes.AllowN(p.ctx, ratelimit.Key{Name: name}, 0).Remaining == 0 {
		return false
	}
	// A flood of plain reads is not worth a second call of the store for each.
	isPlainRead := !p.target.HasKey && (p.target.Method == "GET" || p.target.Method == "HEAD")
	return set.HasLocally(name) || !isPlainRead && set.HasShared(p.ctx, name)
}

// markName is a stored format: instances find each other's marks by it.
func (p *Pass) markName() string {
	key, t := &p.entry.Key, &p.target
	name := strconv.AppendBool(make([]byte, 0, 256), t.HasKey)
	for _, part := range [...]string{key.Tenant, key.Name, t.Method, siteOf(t.Host), t.Path, t.Query} {
		name = append(strconv.AppendInt(name, int64(len(part)), 10), ':')
		name = append(name, part...)
	}
	return string(name)
}

// siteOf returns the part of a host that can choose a route. A port or an address tells
// only which instance was asked.
func siteOf(host string) string {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	if _, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil {
		return ""
	}
	return host
}
