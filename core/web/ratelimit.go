package web

import (
	"net/http"

	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
)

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
	checkProxies(&g.config.front)
	return g
}

// Serve calls next if r may go on, and reports whether it did. If not, it has written the
// response. next gets the request to pass on, which can be a copy of r.
func (g *RateGate) Serve(w http.ResponseWriter, r *http.Request, next func(*http.Request)) bool {
	return g.config.front.Serve(w, r, g.check, next)
}

// Admit reports whether r may go on. If not, it has written the response. It cannot pass
// its options on to the middleware inside it, as [RateGate.Serve] does.
func (g *RateGate) Admit(w http.ResponseWriter, r *http.Request) bool {
	return g.config.front.Admit(w, r, g.check)
}

func (g *RateGate) check(w http.ResponseWriter, r *http.Request, scope *request.Scope) *request.Refusal {
	return g.config.Take(r.Context(), scope, r, w.Header())
}
