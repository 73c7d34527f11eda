package nethttpmw

import (
	"net/http"

	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
)

// RateLimit counts requests by account or, if they have none, by the client's IP. It
// describes the limit in the RateLimit headers, and past the limit answers 429 with
// Retry-After. If the limiter fails closed, it answers 503.
//
// Mount it after the authentication that calls [SetCaller], and before [Idempotent]. A
// retry then spends nothing, and gets its replay even past the limit. If one of several
// limiters refuses a request, the others give back what they charged.
func RateLimit(l *ratelimit.Limiter, opts ...web.RateLimitOption) func(http.Handler) http.Handler {
	g := web.NewRateGate(l, opts...)
	return func(next http.Handler) http.Handler {
		rest := func(w http.ResponseWriter, r *http.Request) web.Failure {
			next.ServeHTTP(w, r)
			return web.Failure{}
		}
		return &gateHandler{next: next, HandlerFunc: func(w http.ResponseWriter, r *http.Request) {
			g.Serve(w, r, func() bool { return leadsToGuard(next, r) }, rest)
		}}
	}
}

// gateHandler is the RateLimit or the Rules middleware, and guardHandler is Idempotent.
// They have types of their own so that leadsToGuard can recognise them.
type (
	gateHandler struct {
		http.HandlerFunc
		next http.Handler
	}
	guardHandler struct{ http.HandlerFunc }
)

// leadsToGuard reports whether h is certain to give r to the Idempotent middleware, with
// only Belay's gates and a ServeMux on the way.
func leadsToGuard(h http.Handler, r *http.Request) bool {
	switch h := h.(type) {
	case *guardHandler:
		return true
	case *gateHandler:
		return leadsToGuard(h.next, r)
	case *http.ServeMux:
		chosen, _ := h.Handler(r)
		return leadsToGuard(chosen, r)
	}
	return false
}
