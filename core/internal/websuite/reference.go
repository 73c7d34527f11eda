package websuite

import (
	"log/slog"
	"net"
	"net/http"
	"slices"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

// step is a handler in the reference framework. Like echo's, it can return an error.
type step func(http.ResponseWriter, *http.Request) error

// layer is a middleware in the reference framework.
type layer func(w http.ResponseWriter, r *http.Request, next step) error

// Reference returns the smallest framework that can do all that the suite asks. It lets the
// tests in core run the suite, since core cannot import an adapter.
func Reference() *Framework {
	return &Framework{
		Logger:     referenceLogger,
		RateLimit:  referenceRateLimit,
		Rules:      referenceRules,
		Idempotent: referenceIdempotent,
		Options:    HTTPOptions,
		Authenticate: func(identify func(http.Header) (web.Caller, bool)) Middleware {
			return layer(func(w http.ResponseWriter, r *http.Request, next step) error {
				if who, ok := identify(r.Header); ok {
					r = web.WithCaller(r, who)
				}
				return next(w, r)
			})
		},
		Before: func(do func(http.ResponseWriter, *http.Request)) Middleware {
			return layer(func(w http.ResponseWriter, r *http.Request, next step) error {
				do(w, r)
				return next(w, r)
			})
		},
		Serve: func(l net.Listener, route string, h Handler, chain []Middleware) func() {
			return ServeHandler(l, referenceHandler(route, h, chain))
		},
	}
}

func referenceLogger(log *slog.Logger, opts ...web.LoggerOption) Middleware {
	access := web.NewAccessLog(log, opts...)
	return layer(func(w http.ResponseWriter, r *http.Request, next step) error {
		e := access.Begin(w, r)
		var err error
		defer func() { e.End(web.Outcome{Route: e.Request.Pattern, Err: err, Panic: recover()}) }()
		err = next(e.Writer(), e.Request)
		if err != nil {
			e.Writer().WriteHeader(http.StatusInternalServerError)
		}
		return nil
	})
}

func referenceRateLimit(l *ratelimit.Limiter, opts ...web.RateLimitOption) Middleware {
	g := web.NewRateGate(l, opts...)
	return layer(func(w http.ResponseWriter, r *http.Request, next step) (err error) {
		served := g.Serve(w, r, nil, func(w http.ResponseWriter, r *http.Request) web.Failure {
			err = next(w, r)
			return web.Failure{Err: err}
		})
		if !served {
			return nil
		}
		return err
	})
}

func referenceRules(e *rules.Engine, opts ...web.RulesOption) Middleware {
	g := web.NewRuleGate(e, opts...)
	return layer(func(w http.ResponseWriter, r *http.Request, next step) (err error) {
		g.Serve(w, r, func(r *http.Request) { err = next(w, r) })
		return err
	})
}

func referenceIdempotent(s idempotent.Store, opts ...web.IdempotentOption) Middleware {
	m := web.NewIdempotency(s, opts...)
	return layer(func(w http.ResponseWriter, r *http.Request, next step) (err error) {
		served := m.Serve(w, r, func(w http.ResponseWriter, r *http.Request) web.Failure {
			err = next(w, r)
			return web.Failure{Err: err}
		})
		switch served {
		case web.Unguarded:
			m.Pass(r, func(r *http.Request) { err = next(w, r) })
			return err
		case web.Failed:
			return err
		}
		return nil
	})
}

func referenceHandler(route string, h Handler, chain []Middleware) http.Handler {
	routes := http.NewServeMux()
	routes.Handle(route, http.NotFoundHandler())
	rest := step(func(w http.ResponseWriter, r *http.Request) error {
		_, r.Pattern = routes.Handler(r)
		if r.Pattern == "" {
			http.NotFound(w, r)
			return nil
		}
		return h(r.Context(), w, r)
	})
	for _, m := range slices.Backward(chain) {
		next := rest
		rest = func(w http.ResponseWriter, r *http.Request) error { return m.(layer)(w, r, next) }
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := rest(w, r); err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
}

// ServeHandler serves h on l with net/http, until stop is called.
func ServeHandler(l net.Listener, h http.Handler) (stop func()) {
	server := &http.Server{ //nolint:gosec // The only client is the test, which must be able to stall.
		Handler:  h,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	}
	go server.Serve(l) //nolint:errcheck // It fails when it is stopped.
	return func() { _ = server.Close() }
}
