package web

import (
	"context"
	"log/slog"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/internal/nativefront"
	"github.com/belay/belay/core/internal/once"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
)

// Native makes the four middlewares for a server that is not built on net/http, such as gRPC or
// Fiber. C is the adapter's type for one call. It is for writing a framework's adapter.
//
// Each middleware is a function that takes the call and its context. It returns the handler's
// error if the server is to answer that, and nil if the call has its response.
//
// The middlewares take this package's options, apart from those whose function needs an
// *http.Request. For each of those, Native has a method of the same name whose function takes a
// C, and the adapter exports a wrapper of it. An option of the wrong kind panics.
type Native[C any] struct {
	Transport request.Transport[C]
}

func (n *Native[C]) front(f *httpfront.Front) nativefront.Front[C] {
	checkProxies(f)
	_, rendersHTTP := f.Settings.Renderer.(httpfront.Renderer)
	refuseHTTPOption(rendersHTTP, "WithProblemRenderer")
	return nativefront.Front[C]{Transport: &n.Transport, Settings: &f.Settings}
}

// Logger returns the middleware that writes the access log; see [NewAccessLog].
func (n *Native[C]) Logger(log *slog.Logger, opts ...LoggerOption) func(context.Context, C) error {
	m := new(nativefront.Logger[C])
	c := new(loggerConfig)
	c.Log.Logger, c.Settings = log, &c.front.Settings
	for _, opt := range opts {
		if !applyNative(opt, m, c) {
			opt.applyLogger(c)
		}
	}
	refuseHTTPOption(c.Attrs != nil, "WithAttrs")
	refuseHTTPOption(c.Skip != nil, "WithSkip")
	checkOption(c.Route == nil, "WithRoute", "this adapter knows its routes, and takes no such option")
	m.Front, m.Log = n.front(&c.front), &c.Log
	return m.Serve
}

// Rules returns the middleware that checks calls with e; see [NewRuleGate].
func (n *Native[C]) Rules(e *rules.Engine, opts ...RulesOption) func(context.Context, C) error {
	checkOption(e != nil, "Rules", "the engine is nil")
	m := new(nativefront.Rules[C])
	c := new(rulesConfig)
	c.Engine = e
	for _, opt := range opts {
		if !applyNative(opt, m, c) {
			opt.applyRules(c)
		}
	}
	refuseHTTPOption(c.Location != nil, "WithLocation")
	refuseHTTPOption(c.BankCard != nil, "WithBankCard")
	m.Front, m.Gate.RulesOptions = n.front(&c.front), c.RulesOptions
	return m.Serve
}

// RateLimit returns the middleware that counts calls with l; see [NewRateGate].
func (n *Native[C]) RateLimit(l *ratelimit.Limiter, opts ...RateLimitOption) func(context.Context, C) error {
	checkOption(l != nil, "RateLimit", "the limiter is nil")
	m := new(nativefront.RateLimit[C])
	c := new(rateLimitConfig)
	c.Limiter = l
	for _, opt := range opts {
		if !applyNative(opt, m, c) {
			opt.applyRateLimit(c)
		}
	}
	refuseHTTPOption(c.Key != nil, "WithLimitPerKey")
	refuseHTTPOption(c.Cost != nil, "WithCost")
	m.Front, m.Gate.LimitOptions = n.front(&c.Front), c.LimitOptions
	return m.Serve
}

// Idempotent returns the middleware that keeps its keys in store; see [NewIdempotency].
func (n *Native[C]) Idempotent(store idempotent.Store, opts ...IdempotentOption) func(context.Context, C) error {
	checkOption(store != nil, "Idempotent", "the store is nil")
	m := new(nativefront.Idempotent[C])
	c := new(idempotentConfig)
	for _, opt := range opts {
		if !applyNative(opt, m, c) {
			opt.applyIdempotent(c)
		}
	}
	c.check()
	refuseHTTPOption(c.http.Key != nil, "WithKeyFromFunc")
	refuseHTTPOption(c.http.KeyScope != nil, "WithKeyScope")
	if n.Transport.Messages != nil {
		checkOption(c.Source.Field == "", "WithKeyFromField", "it reads JSON and forms; for a typed message, use the adapter's WithKeyFromFunc")
		checkOption(c.IgnoredFields == nil, "WithIgnoredFields", "it reads JSON and forms, and cannot leave out a field of a typed message")
	}
	m.Front, m.Guard = n.front(&c.http.Front), once.NewGuard(store, c.Options)
	return m.Serve
}

func refuseHTTPOption(given bool, option string) {
	checkOption(!given, option, "its function needs an *http.Request, which this adapter does not have; use the adapter's own %s", option)
}
