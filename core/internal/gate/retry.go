package gate

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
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
//   - The request has a key in one of the usual headers, and the front can see the guard in
//     the framework's chain.
//   - The same caller has sent the same method and URL before, and that request reached a
//     guard. The limiter keeps a mark of this beside its counters, so that all instances
//     know it, for as long as the guard keeps keys.
//
// A mark can mislead, if the program's own middleware chooses for each request whether to
// call the guard. No limiter can know that choice before it is made, or stop a handler that it
// has led to. So it bounds the harm instead. Only one request at a time goes on under a mark,
// until it has met the guard. A request that misses the guard is logged and earns the mark a
// strike, and a mark with too many strikes is no longer trusted.

// Target is what a request is addressed to.
type Target struct {
	Method, Host string
	// Path and Query are percent-encoded.
	Path, Query string
	// HasKey says that the request has an idempotency key in one of the usual headers.
	HasKey bool
	// Final says that the front cannot pass on a request that is past the limit.
	Final bool
}

// isPlainRead reports whether the request is of a kind that hardly any service guards.
func (t *Target) isPlainRead() bool {
	return !t.HasKey && (t.Method == http.MethodGet || t.Method == http.MethodHead)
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

// retries is what one gate keeps, in its own memory, about the requests that may be retries.
type retries struct {
	once             sync.Once
	lookUps, strikes *ratelimit.Limiter
	turns            turnstile

	// hasGuards says that some request has gone on to a guard. Until then it is not worth
	// searching the chain for one.
	hasGuards atomic.Bool
	// missesRetries says that a guard shares its keys with other instances, but can be found
	// only by marks that this instance keeps to itself.
	missesRetries atomic.Bool
	missWarning   sync.Once
}

func (r *retries) init() {
	r.once.Do(func() {
		// These limits are valid, so neither call can fail.
		r.lookUps, _ = ratelimit.New("look-ups", ratelimit.Smooth(lookUpPerSecond, time.Second, lookUpBurst))
		r.strikes, _ = ratelimit.New("strikes", ratelimit.Window(maxStrikes, 24*time.Hour))
	})
}

func (r *retries) trusts(ctx context.Context, mark string) bool {
	return r.strikes.AllowN(ctx, ratelimit.Key{Name: mark}, 0).Remaining > 0
}

func (r *retries) strike(ctx context.Context, mark string, n int64) {
	charge := r.strikes.Charge(ctx, ratelimit.Key{Name: mark}, 0)
	_ = charge.Settle(ctx, n) // Unlike a charge, a settlement counts even past the limit.
}

// possibleRetry is the part of a [Pass] that only a request past its limit has.
type possibleRetry struct {
	refusal *request.Refusal // to send unless the request is a retry
	lookUp  *ratelimit.Charge
	mark    string
	endTurn func() // lets the next request go on under the mark; it can be called twice
	ended   bool
}

// PastLimit reports whether the limiter refused the request, and it goes on only in case
// it is a retry. The front must then hide what the rest of the chain answers, unless
// [Pass.Shows] it. Otherwise a caller that is locked out could go on trying passwords on
// an authentication further in, and tell a 401 from a 429. It must also defer [Pass.Close].
func (p *Pass) PastLimit() bool { return p.retry != nil }

// Shows reports whether a response with this status, from the rest of the chain, goes to
// the client of a request that is past the limit. The guard's answer to a retry does. So
// does a success that no guard saw, since its client must learn that it took effect.
func (p *Pass) Shows(status int) bool {
	return p.entry.AnsweredRetry() || !p.entry.Intercepted() && status < 400
}

// passIfRetry lets a request that was refused go on if a guard might have its answer.
func (p *Pass) passIfRetry(refusal *request.Refusal, seesGuard bool) (*Pass, *request.Refusal) {
	if p.target.Final {
		return nil, refusal
	}
	r := p.retries
	r.init()
	mark, ok := p.trustedMark(seesGuard)
	if !ok {
		p.warnOfMissedRetries()
		return nil, refusal
	}

	// From here on the request may well be a retry. If it must wait, it is not given the
	// limit's own Retry-After, which could outlast its key.
	lookUp := r.lookUps.Charge(p.ctx, p.entry.Key, missCost)
	if d := lookUp.Decision(); !d.Allowed {
		return nil, rateLimited(d.RetryAfter)
	}
	endTurn, ok := r.turns.enter(p.ctx, mark)
	if !ok {
		return nil, rateLimited(time.Second)
	}
	if !r.trusts(p.ctx, mark) { // The request before this one has missed the guard.
		endTurn()
		return nil, refusal
	}
	p.retry = &possibleRetry{refusal: refusal, lookUp: lookUp, mark: mark, endTurn: endTurn}
	p.entry.Refused, p.entry.Watcher = true, p
	p.ctx = &p.entry
	return p, nil
}

// trustedMark returns the mark under which the request may go on, or false if there is none.
//
// A guard that can be seen counts as one mark for all of a caller's URLs. With one for each, the
// caller could make up URLs, and so reach the middleware before the guard without end.
func (p *Pass) trustedMark(seesGuard bool) (mark string, ok bool) {
	if seesGuard {
		mark = markName(p.entry.Key, &Target{})
		if p.retries.trusts(p.ctx, mark) {
			return mark, true
		}
	}
	mark = markName(p.entry.Key, &p.target)
	return mark, p.retries.trusts(p.ctx, mark) && p.isMarked(mark)
}

func (p *Pass) endPastLimit(status int) *request.Refusal {
	p.retry.ended = true
	defer p.retry.endTurn()
	if p.entry.AnsweredRetry() {
		_ = p.retry.lookUp.Settle(p.ctx, hitCost) // In memory, it cannot fail.
		return nil
	}
	if !p.entry.Intercepted() {
		p.reportMissedGuard(status)
	}
	switch {
	case p.Shows(status):
		return nil
	case status >= 500: // An outage kept the request from being looked up.
		return rateLimited(time.Second)
	}
	return p.retry.refusal
}

// Close ends a request that is past the limit as a failure, if a panic has kept the front
// from calling [Pass.End].
func (p *Pass) Close() {
	if p.PastLimit() && !p.retry.ended {
		_ = p.endPastLimit(500) // Whatever recovers from the panic answers the client.
	}
}

// reportMissedGuard strikes the mark of a request that ended without meeting a guard.
func (p *Pass) reportMissedGuard(status int) {
	const advice = "; apply Idempotent to every request of a route, or mount RateLimit directly before it"
	log := p.scope.Logger(p.ctx).With("rate_limiter", p.entry.Limiter.Name())
	if status < 400 {
		p.retries.strike(p.ctx, p.retry.mark, maxStrikes)
		log.ErrorContext(p.ctx, "web: a request that is past its limit was answered without meeting the "+
			"Idempotent middleware that was expected before its handler"+advice)
		return
	}
	p.retries.strike(p.ctx, p.retry.mark, 1)
	if !p.retries.trusts(p.ctx, p.retry.mark) {
		log.WarnContext(p.ctx, "web: several requests that are past their limit failed without meeting the "+
			"Idempotent middleware, so this caller's retries may get no replay past the limit"+advice)
	}
}

// warnOfMissedRetries is called when a request is refused for want of a mark.
func (p *Pass) warnOfMissedRetries() {
	if !p.retries.missesRetries.Load() || p.target.isPlainRead() {
		return
	}
	p.retries.missWarning.Do(func() {
		p.scope.Logger(p.ctx).WarnContext(p.ctx, "web: past the limit, the retry of a request that another instance served "+
			"gets 429 and not its replay, because RateLimit counts in memory and cannot see Idempotent ahead of it; "+
			"give the limiter a store, or mount RateLimit directly before Idempotent", "rate_limiter", p.entry.Limiter.Name())
	})
}

// OnGuarded implements [ledger.Watcher]. It marks the request's caller and URL as leading to a guard.
func (p *Pass) OnGuarded(ctx context.Context, keyTTL time.Duration, keysAreShared bool) {
	set := marks.Of(p.entry.Limiter)
	set.Add(ctx, markName(p.entry.Key, &p.target), keyTTL)
	setOnce(&p.retries.hasGuards)
	if p.guardIsHidden && keysAreShared && !set.IsShared() {
		setOnce(&p.retries.missesRetries)
	}
}

// OnIntercepted implements [ledger.Watcher].
func (p *Pass) OnIntercepted() { p.retry.endTurn() }

// setOnce writes a flag only if it changes, so that requests do not contend for it.
func setOnce(flag *atomic.Bool) {
	if !flag.Load() {
		flag.Store(true)
	}
}

func (p *Pass) isMarked(mark string) bool {
	set := marks.Of(p.entry.Limiter)
	// A flood of plain reads is not worth a second call of the store for each.
	return set.HasLocally(mark) || !p.target.isPlainRead() && set.HasShared(p.ctx, mark)
}

// markName is a stored format: instances find each other's marks by it.
func markName(key ratelimit.Key, t *Target) string {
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
