package web

import (
	"context"
	"errors"
	"net/http"

	"github.com/belay/belay/core/internal/ledger"
	"github.com/belay/belay/core/internal/once"
	"github.com/belay/belay/core/ratelimit"
)

// ResetLimit forgets what this request's counter in l has spent, and touches no other. A
// handler calls it after a good log-in, to end the count of a [ratelimit.Lockout].
//
// It fails if the request has not passed through a RateLimit middleware with l, or if the
// limiter's store fails.
func ResetLimit(ctx context.Context, l *ratelimit.Limiter) error {
	return ledger.Of(ctx).ForLimiter(l, func(e *ledger.Entry) error { return l.Reset(ctx, e.Key) })
}

// SettleLimit replaces what l charged this request with its true cost, such as the tokens
// that it used. [ratelimit.Charge.Settle] has the details. A cost that has been settled
// stands, even if the request then fails.
//
// The response's RateLimit headers describe the first charge, and are not corrected.
func SettleLimit(ctx context.Context, l *ratelimit.Limiter, cost int64) error {
	return ledger.Of(ctx).ForLimiter(l, func(e *ledger.Entry) error { return e.Charge.Settle(ctx, cost) })
}

// RefundLimits gives back what every limiter charged this request, except where
// [SettleLimit] has set the cost. To refund one limiter, settle it at zero.
//
// It fails if the request has passed through no RateLimit middleware, or if a limiter's
// store fails.
func RefundLimits(ctx context.Context) error {
	entry := ledger.Of(ctx)
	if entry == nil {
		return errors.New("web: the request has not passed through a RateLimit middleware")
	}
	return entry.Refund(ctx)
}

// RateGate is the RateLimit middleware. It is for writing a framework's adapter.
type RateGate struct{ config rateLimitConfig }

// NewRateGate returns the middleware that counts requests with l.
func NewRateGate(l *ratelimit.Limiter, opts ...RateLimitOption) *RateGate {
	checkOption(l != nil, "RateLimit", "the limiter is nil")
	g := new(RateGate)
	g.config.Limiter = l
	for _, opt := range opts {
		opt.applyRateLimit(&g.config)
	}
	checkProxies(&g.config.Front)
	return g
}

// Serve charges r, and then either refuses it or calls next, which is the rest of the
// chain. If it returns false it has written a refusal, and the adapter must drop any error
// that next gave to the framework.
//
// next gets the request to pass on, and the writer. If that is not w, the adapter must put
// it in the place of the framework's own. next returns the error that the handler gave to
// the framework, if any; its Render is not used.
//
// A request that is past the limit can still be given to next, so that the Idempotent
// middleware can answer a retry. leadsToGuard lets the adapter say that next cannot reach
// the handler except through that middleware. It is called before next, or not at all. It can
// be nil, and Serve then goes by where the caller's earlier requests went.
func (g *RateGate) Serve(w http.ResponseWriter, r *http.Request, leadsToGuard func() bool, next func(http.ResponseWriter, *http.Request) Failure) bool {
	return g.config.Serve(w, r, leadsToGuard, func(w http.ResponseWriter, r *http.Request) once.Failure {
		return once.Failure(next(w, r))
	})
}

// Admit reports whether r may go on. If not, it has written the response.
//
// It only counts. Since it cannot pass anything on to the rest of the chain, nothing that
// it charges is refunded, and a retry gets no replay past the limit. Use [RateGate.Serve].
func (g *RateGate) Admit(w http.ResponseWriter, r *http.Request) bool { return g.config.Admit(w, r) }
