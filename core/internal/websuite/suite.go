// Package websuite holds the cases of the HTTP conformance suite, which adapters run as
// webtest.Run.
//
// The cases come in three groups. The packages that hold the middleware's logic each run
// their own group on [Reference], so a change there is tested where it is made.
//
// A case starts a service on an in-memory listener, and speaks HTTP/1.1 to it as any client
// would. The listener lets each request choose its peer's address, and works under a fake
// clock.
package websuite

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

// Middleware is a middleware of the framework under test, whose type the suite cannot know.
type Middleware any

// Handler serves a request on any framework.
type Handler = func(ctx context.Context, w http.ResponseWriter, r *http.Request) error

// Framework is webtest.Adapter without its type parameter. That type documents the fields.
type Framework struct {
	Logger       func(*slog.Logger, ...web.LoggerOption) Middleware
	RateLimit    func(*ratelimit.Limiter, ...web.RateLimitOption) Middleware
	Rules        func(*rules.Engine, ...web.RulesOption) Middleware
	Idempotent   func(idempotent.Store, ...web.IdempotentOption) Middleware
	Authenticate func(func(http.Header) (web.Caller, bool)) Middleware
	Before       func(func(http.ResponseWriter, *http.Request)) Middleware
	Serve        func(l net.Listener, route string, h Handler, chain []Middleware) (stop func())
	Options
	Differences
	// RealClockOnly leaves out the cases that need a fake clock.
	RealClockOnly bool
}

// Options has a twin in package webtest that documents it. A case makes these options through its
// Framework, and not through package web.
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

// HTTPOptions are the options of a framework that is built on net/http.
var HTTPOptions = Options{
	WithProblemRenderer: web.WithProblemRenderer,
	WithAttrs:           web.WithAttrs,
	WithSkip:            web.WithSkip,
	WithLocation:        web.WithLocation,
	WithBankCard:        web.WithBankCard,
	WithLimitPerKey:     web.WithLimitPerKey,
	WithCost:            web.WithCost,
	WithKeyFromFunc:     web.WithKeyFromFunc,
	WithKeyScope:        web.WithKeyScope,
}

// Differences has a twin in package webtest that documents it.
type Differences struct {
	NoHandlerErrors        bool
	NoHijack               bool
	NoStreaming            bool
	NoTrailers             bool
	NoDisconnect           bool
	BuffersRequests        bool
	ErrorsReplaceResponses bool
	AlwaysSendsDate        bool
}

// Logger runs the cases of the Logger middleware, and of what inner middleware inherits.
func Logger(t *testing.T, f *Framework) {
	run(t, f, recordCases, responseCases, scopeCases)
}

// Gates runs the cases of the RateLimit and Rules middlewares.
func Gates(t *testing.T, f *Framework) {
	run(t, f, rulesCases, limitCases, chargingCases, addressCases)
}

// Idempotent runs the cases of the Idempotent middleware.
func Idempotent(t *testing.T, f *Framework) {
	run(t, f, keyCases, fingerprintCases, bodyCases, outcomeCases, timeCases, replayCases, streamCases, encryptionCases, goldenCases, warningCases)
}

// cases are tests. The name of each function states the rule that it checks.
type cases []func(*testing.T, *Framework)

func run(t *testing.T, f *Framework, lists ...cases) {
	for _, list := range lists {
		for _, test := range list {
			name := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
			name = name[strings.LastIndex(name, ".test")+len(".test"):]
			t.Run(name, func(t *testing.T) { test(t, f) })
		}
	}
}

// skipIf leaves out a case that needs what the framework cannot do.
func skipIf(t *testing.T, differs bool, difference string) {
	t.Helper()
	if differs {
		t.Skip("the adapter states the difference " + difference)
	}
}

// onFakeClock runs test with a clock that moves only when every goroutine waits.
func onFakeClock(t *testing.T, f *Framework, test func(*testing.T)) {
	t.Helper()
	if f.RealClockOnly {
		t.Skip("the framework's own server cannot run under a fake clock")
	}
	synctest.Test(t, test)
}
