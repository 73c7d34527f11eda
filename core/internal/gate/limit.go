package gate

import (
	"context"
	"strconv"
	"time"

	"github.com/belay/belay/core/internal/ledger"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
)

// CountBy says whose requests share a counter, within each tenant. A request that lacks
// what it is to be counted by is counted by its IP.
type CountBy int

// The ways to count.
const (
	ByAccount CountBy = iota
	ByTenant
	ByIP
	ByKey
)

// LimitOptions are the settings of a [Limit] that are the same for every transport.
type LimitOptions struct {
	Limiter *ratelimit.Limiter
	CountBy CountBy
	// Refunds reports whether a request that ended with this HTTP status is refunded. It
	// is nil if none is.
	Refunds func(status int) bool
}

// Limit counts requests with a limiter. It must not be copied once in use.
type Limit[R any] struct {
	LimitOptions
	// Key is needed for [ByKey].
	Key func(R) (string, *request.Refusal)
	// Cost is nil if every request costs one.
	Cost func(R) (int64, *request.Refusal)

	retries retries
}

var (
	errExceedsLimit       = &request.Refusal{Status: 429, Code: request.CodeExceedsLimit, Detail: "The request is more than the limit ever allows."}
	errLimiterUnavailable = &request.Refusal{Status: 503, Code: request.CodeLimiterUnavailable, Detail: "The request could not be counted. Try again later."}
)

// Begin charges r, and describes the limit in header, which is the response's.
//
// If it returns a refusal, the front sends that. Otherwise the front runs the rest of the
// chain with [Pass.Context], and then calls [Pass.End]. A pass is not always an admission:
// see [Pass.PastLimit].
//
// seesGuard searches the rest of the chain, and reports whether r must pass a guard before its
// handler. It is nil if the front cannot tell.
func (g *Limit[R]) Begin(ctx context.Context, scope *request.Scope, r R, target Target, seesGuard func() bool, header map[string][]string) (*Pass, *request.Refusal) {
	outer := ledger.Of(ctx)
	p := &Pass{ctx: ctx, scope: scope, target: target, retries: &g.retries}
	if outer.PastLimit() {
		return p, nil // Such a request gets a replay or a refusal, and neither costs anything.
	}
	key, cost, refusal := g.price(scope, r)
	if refusal != nil {
		reportCause(ctx, scope, "rate_limit_error", refusal.Cause)
		if g.Limiter.DryRun() {
			// The handler can still settle or reset, as it would without the dry run.
			scope.Note("rate_limit_dry_run", g.Limiter.Name())
			cost = 0
		} else {
			g.note(scope, "bad_request")
			refundOthers(ctx, outer, header)
			return nil, refusal
		}
	}

	entry := &p.entry
	entry.Context, entry.Outer = ctx, outer
	entry.Limiter, entry.Key = g.Limiter, key
	entry.Charge = g.Limiter.Charge(ctx, key, cost)
	d := entry.Charge.Decision()
	g.noteDecision(scope, d)
	canSearch := target.HasKey && seesGuard != nil
	if d.Allowed {
		entry.AddHeaders(header)
		// A request whose guard can be seen needs no mark, which would cost a call of the store.
		switch {
		case canSearch && !g.retries.hasGuards.Load():
			entry.Watcher = p
		case !canSearch || !seesGuard():
			entry.Watcher, p.guardIsHidden = p, true
		}
		p.ctx, p.refunds = entry, g.Refunds
		return p, nil
	}

	refundOthers(ctx, outer, header)
	entry.AddHeaders(header)
	switch d.Reason {
	case ratelimit.ReasonLimited:
		refusal = rateLimited(d.RetryAfter)
	case ratelimit.ReasonNeverFits:
		refusal = errExceedsLimit
	default:
		return nil, errLimiterUnavailable
	}
	return p.passIfRetry(refusal, canSearch && seesGuard())
}

// refundOthers undoes the charges of the limiters outside one that refuses.
func refundOthers(ctx context.Context, outer *ledger.Entry, header map[string][]string) {
	if outer != nil {
		_ = outer.Refund(ctx) // Each limiter has logged its failure.
		outer.Describe(header)
	}
}

func rateLimited(wait time.Duration) *request.Refusal {
	return &request.Refusal{
		Status:     429,
		Code:       request.CodeRateLimited,
		Detail:     "The limit has been reached. Try again after the time in Retry-After.",
		RetryAfter: max(wait, time.Second),
	}
}

// price returns who pays for r, and how much. `belay limits` makes the same keys.
func (g *Limit[R]) price(scope *request.Scope, r R) (key ratelimit.Key, cost int64, refusal *request.Refusal) {
	who, _ := scope.Caller()
	key.Tenant = who.Tenant
	switch {
	case g.CountBy == ByAccount:
		key.Name = withKind("account:", who.Account)
	case g.CountBy == ByTenant && who.Tenant != "":
		key.Name = "tenant"
	case g.CountBy == ByKey:
		key.Name, refusal = g.Key(r)
		key.Name = withKind("key:", key.Name)
	}
	if key.Name == "" {
		key.Name = ratelimit.IPName(scope.Client().IP)
	}
	if g.Cost == nil || refusal != nil {
		return key, 1, refusal
	}
	cost, refusal = g.Cost(r)
	if cost < 0 && refusal == nil {
		refusal = ErrUnreadable
	}
	return key, cost, refusal
}

// withKind keeps a client from choosing a name that is another's of another kind.
func withKind(kind, name string) string {
	if name == "" {
		return ""
	}
	return kind + name
}

func (g *Limit[R]) noteDecision(scope *request.Scope, d ratelimit.Decision) {
	if d.DryRun {
		scope.Note("rate_limit_dry_run", g.Limiter.Name())
	} else if !d.Allowed || d.Degraded {
		g.note(scope, d.Reason.String())
	}
	switch {
	case d.Degraded && d.Allowed:
		scope.Note("rate_limit_store", "failed")
	case d.Degraded:
		scope.Alert("rate_limit_store", "failed") // Without a record, the limiter's own log has the outage.
	}
}

func (g *Limit[R]) note(scope *request.Scope, reason string) {
	scope.Note("rate_limit", reason)
	scope.Note("rate_limiter", g.Limiter.Name())
}

// Pass is a request that a [Limit] lets go on.
type Pass struct {
	entry   ledger.Entry
	ctx     context.Context
	scope   *request.Scope
	target  Target
	refunds func(status int) bool
	retries *retries
	retry   *possibleRetry // nil unless the request is past the limit
	// guardIsHidden says that only a mark can tell whether the request leads to a guard.
	guardIsHidden bool
}

// Context returns the context for the rest of the chain.
func (p *Pass) Context() context.Context { return p.ctx }

// NeedsStatus reports whether [Pass.End] has a use for the response's status.
func (p *Pass) NeedsStatus() bool { return p.refunds != nil }

// End takes the HTTP status with which the rest of the chain ended. That is 500 after a
// panic, unless a response had begun.
//
// It returns nil, unless the request is past the limit and turned out to be no retry. The
// front then sends the refusal, in place of whatever the chain answered.
func (p *Pass) End(status int) *request.Refusal {
	if p.PastLimit() {
		return p.endPastLimit(status)
	}
	isRefunded := p.refunds != nil && !p.entry.MayHaveEffect() && p.refunds(status)
	if isRefunded {
		// The limiter has logged a failure, and a cost that the handler settled stands.
		_ = p.entry.Charge.Refund(p.ctx)
	}
	return nil
}

// Seconds writes d for a header. It rounds up, so that a client that waits that long has
// waited enough.
func Seconds(d time.Duration) string { return strconv.FormatInt(ledger.Seconds(d), 10) }
