// Package webtest is the conformance suite for adapters of Belay's HTTP middleware. It is
// for the authors of adapters, and programs have no need of it.
//
// An adapter's tests describe the adapter with an [Adapter], and call [Run]. The suite then
// mounts the four middlewares in many ways, sends requests to them over a listener, and
// checks the responses, the access log and the store. Every adapter that passes behaves the
// same, down to the keys and fingerprints that it stores.
//
// The suite's handlers are written for net/http. An adapter for a framework with other
// types translates them in its test, as it sees fit.
package webtest

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/websuite"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

// Handler is a handler of the suite's. ctx is what the framework's users would give to
// Belay, such as a *gin.Context. The adapter gives an error to its framework, which answers
// it with a 500 if nothing has been written.
type Handler func(ctx context.Context, w http.ResponseWriter, r *http.Request) error

// Adapter describes an adapter to the suite. M is the framework's type for middleware.
// Every function is required, except that only one of Handler and Serve is.
type Adapter[M any] struct {
	// These are the adapter's four middlewares.
	Logger     func(*slog.Logger, ...web.LoggerOption) M
	RateLimit  func(*ratelimit.Limiter, ...web.RateLimitOption) M
	Rules      func(*rules.Engine, ...web.RulesOption) M
	Idempotent func(idempotent.Store, ...web.IdempotentOption) M

	// Authenticate returns a middleware that gives identify the request's header, and calls
	// the adapter's SetCaller if identify returns true.
	Authenticate func(identify func(http.Header) (web.Caller, bool)) M
	// Before returns a middleware that calls do, and then the rest of the chain. do can set
	// headers of the response, and read or replace the request's body.
	Before func(do func(http.ResponseWriter, *http.Request)) M

	// Handler returns the framework's router, with h on one route for all methods. The route
	// is written for [http.ServeMux], as in /users/{id}. The chain is outermost first, and
	// also runs for a request that matches no route, which gets a 404.
	Handler func(route string, h Handler, chain []M) http.Handler
	// Serve is Handler for a framework that has a server of its own. It starts that server on
	// l, and returns a function that stops it. Each connection's RemoteAddr is the peer that
	// a case needs. The cases that need a fake clock are left out.
	Serve func(l net.Listener, route string, h Handler, chain []M) (stop func())

	// Options is nil unless the adapter is built on [web.Native].
	Options *Options
	// Differences are what the framework cannot do at all.
	Differences Differences
}

// Options makes the options whose function takes the request. An adapter that is built on
// [web.Native] has its own of each, and its test translates the suite's functions for them.
type Options struct {
	WithProblemRenderer func(func(http.ResponseWriter, *http.Request, web.Problem)) web.Option
	WithAttrs           func(func(*http.Request) []slog.Attr) web.LoggerOption
	WithSkip            func(func(*http.Request) bool) web.LoggerOption
	WithLocation        func(func(*http.Request, netip.Addr) (string, error)) web.RulesOption
	WithBankCard        func(func(*http.Request) (string, error)) web.RulesOption
	WithLimitPerKey     func(func(*http.Request) (string, error)) web.RateLimitOption
	WithCost            func(func(*http.Request) (int64, error)) web.RateLimitOption
	WithKeyFromFunc     func(func(*http.Request, []byte) (string, error)) web.IdempotentOption
	WithKeyScope        func(func(*http.Request) string) web.IdempotentOption
}

// Differences are the ways in which a framework can fall short of the suite. The cases that
// need what is missing are skipped. The adapter's documentation must state each difference.
type Differences struct {
	// NoHandlerErrors says that a handler cannot give the framework an error, as on net/http.
	// The adapter's test answers a [Handler]'s error with a 500 by itself.
	NoHandlerErrors bool
	// NoHijack says that a handler cannot take the connection over.
	NoHijack bool
	// NoStreaming says that nothing reaches the client until the handler has returned.
	NoStreaming bool
	// NoTrailers says that a response cannot have trailers.
	NoTrailers bool
	// NoDisconnect says that the request's context does not end when the client goes.
	NoDisconnect bool
	// BuffersRequests says that the server reads a request's whole body before any middleware
	// runs, so that middleware can neither consume the body nor make it fail.
	BuffersRequests bool
	// ErrorsReplaceResponses says that the framework answers a handler's error even if the
	// handler has written a response.
	ErrorsReplaceResponses bool
	// AlwaysSendsDate says that a handler cannot suppress the Date header.
	AlwaysSendsDate bool
}

// Run runs the suite, as subtests of t. It takes about a second. Some cases replace the
// default logger for a moment, so t must not run in parallel with other tests.
func Run[M any](t *testing.T, a Adapter[M]) {
	t.Helper()
	if (a.Handler == nil) == (a.Serve == nil) {
		t.Fatal("webtest: an Adapter needs exactly one of Handler and Serve")
	}
	f := a.framework()
	t.Run("Logger", func(t *testing.T) { websuite.Logger(t, f) })
	t.Run("Gates", func(t *testing.T) { websuite.Gates(t, f) })
	t.Run("Idempotent", func(t *testing.T) { websuite.Idempotent(t, f) })
}

// framework hides the type M from the suite.
func (a Adapter[M]) framework() *websuite.Framework {
	type middleware = websuite.Middleware
	options := websuite.HTTPOptions
	if a.Options != nil {
		options = websuite.Options(*a.Options)
	}
	return &websuite.Framework{
		Logger:       func(log *slog.Logger, opts ...web.LoggerOption) middleware { return a.Logger(log, opts...) },
		RateLimit:    func(l *ratelimit.Limiter, opts ...web.RateLimitOption) middleware { return a.RateLimit(l, opts...) },
		Rules:        func(e *rules.Engine, opts ...web.RulesOption) middleware { return a.Rules(e, opts...) },
		Idempotent:   func(s idempotent.Store, opts ...web.IdempotentOption) middleware { return a.Idempotent(s, opts...) },
		Authenticate: func(identify func(http.Header) (web.Caller, bool)) middleware { return a.Authenticate(identify) },
		Before:       func(do func(http.ResponseWriter, *http.Request)) middleware { return a.Before(do) },
		Serve:        a.serve,
		Options:      options,
		// A server of a framework's own can have goroutines that outlive a test.
		RealClockOnly: a.Serve != nil,
		Differences:   websuite.Differences(a.Differences),
	}
}

func (a Adapter[M]) serve(l net.Listener, route string, h websuite.Handler, untyped []websuite.Middleware) (stop func()) {
	chain := make([]M, len(untyped))
	for i, m := range untyped {
		chain[i] = m.(M)
	}
	if a.Serve != nil {
		return a.Serve(l, route, h, chain)
	}
	return websuite.ServeHandler(l, a.Handler(route, h, chain))
}
