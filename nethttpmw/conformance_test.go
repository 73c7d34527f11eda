package nethttpmw_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/belay/belay/core/web"
	"github.com/belay/belay/core/web/webtest"
	"github.com/belay/belay/nethttpmw"
)

type middleware = func(http.Handler) http.Handler

// each returns a middleware that passes on the request that change returns.
func each(change func(http.ResponseWriter, *http.Request) *http.Request) middleware {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, change(w, r)) })
	}
}

func wrap(h http.Handler, chain ...middleware) http.Handler {
	for _, m := range slices.Backward(chain) {
		h = m(h)
	}
	return h
}

func TestConformance(t *testing.T) {
	webtest.Run(t, webtest.Adapter[middleware]{
		Logger:     nethttpmw.Logger,
		RateLimit:  nethttpmw.RateLimit,
		Rules:      nethttpmw.Rules,
		Idempotent: nethttpmw.Idempotent,
		Authenticate: func(identify func(http.Header) (web.Caller, bool)) middleware {
			return each(func(_ http.ResponseWriter, r *http.Request) *http.Request {
				if who, ok := identify(r.Header); ok {
					return nethttpmw.SetCaller(r, who)
				}
				return r
			})
		},
		Before: func(do func(http.ResponseWriter, *http.Request)) middleware {
			return each(func(w http.ResponseWriter, r *http.Request) *http.Request {
				do(w, r)
				return r
			})
		},
		Handler: func(route string, h webtest.Handler, chain []middleware) http.Handler {
			mux := http.NewServeMux()
			mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
				if err := h(r.Context(), w, r); err != nil {
					w.WriteHeader(http.StatusInternalServerError)
				}
			})
			return wrap(mux, chain...)
		},
		Differences: webtest.Differences{NoHandlerErrors: true},
	})
}
