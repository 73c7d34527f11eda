package websuite

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

var scopeCases = cases{
	testInnerMiddlewareInheritsTheRenderer,
	testAnInnerLoggerInheritsTheIDAndTheRedactor,
	testAHandlerCanReadTheCaller,
	testAnOutageIsLoggedOnASkippedRoute,
	testWhatBelayLogsIsRedacted,
}

func testInnerMiddlewareInheritsTheRenderer(t *testing.T, f *Framework) {
	s := newService(t, f)
	s.serve("/pay", respond(200, ""),
		s.logger(plainProblems(f, "outer")),
		f.auth(),
		f.RateLimit(newLimiter(t, perHour(2))),
		f.Rules(acmeEngine(), plainProblems(f, "inner")),
		f.Idempotent(idempotent.NewMemoryStore()),
	)
	s.send(newRequest("POST /pay", "")).isFresh(403).says("inner denied")
	s.send(newRequest("POST /pay", "")).isFresh(403)
	s.send(newRequest("POST /pay", "")).isFresh(429).says("outer rate_limited").has("Retry-After", "3600")
	s.send(newRequest("POST /pay", "", "Tenant", "acme")).isFresh(400).says("inner key_missing")
}

func testAnInnerLoggerInheritsTheIDAndTheRedactor(t *testing.T, f *Framework) {
	s, inner := newService(t, f), &logs{t: t}
	outer := s.logger(web.WithRedactor(newRedactor(t, redact.WithKeys("voucher"))), trustTen)
	s.serve("/{voucher}", respond(200, ""), outer, f.auth(), f.Logger(inner.logger()))
	r := newRequest("GET /summer", "", "Account", "ann", "X-Forwarded-For", "198.51.100.20")
	r.RemoteAddr = proxy
	id := s.send(r).header.Get("X-Request-Id")
	for _, r := range []record{s.logs.only(), inner.only()} {
		expect(t, r, record{"request_id": id, "path": "/[REDACTED]", "account": "ann", "client_ip": "198.51.100.20"})
	}
}

func testAHandlerCanReadTheCaller(t *testing.T, f *Framework) {
	s := newService(t, f).serve("/a", func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
		who, known := web.CallerOf(ctx)
		return write(w, 200, fmt.Sprintf("%s %v %q", who.Account, known, web.RequestID(ctx)))
	}, f.auth())
	s.send(newRequest("GET /a", "", "Account", "ann")).says(`ann true ""`)
	s.send(newRequest("GET /a", "")).says(` false ""`)
}

var errOutage = fmt.Errorf("%w: GET https://db.internal/keys?access_token=%s: refused", idempotent.ErrUnavailable, secret)

// failingStores returns each guard over a store that is down, by the code of its refusal.
func failingStores(t *testing.T, f *Framework, log *slog.Logger) map[string]Middleware {
	keys := storeFunc(func(context.Context, idempotent.Op, effect) (idempotent.Result, error) {
		return idempotent.Result{}, errOutage
	})
	sets := rules.StoreFunc(func(context.Context, string) (rules.RuleSet, error) { return rules.RuleSet{}, errOutage })
	limiter, err := ratelimit.New("api", perHour(1), ratelimit.WithStore(brokenCounters{}, ratelimit.FailClosed), ratelimit.WithLogger(log))
	if err != nil {
		t.Fatal(err)
	}
	return map[string]Middleware{
		request.CodeStoreUnavailable:   f.Idempotent(keys),
		request.CodeRulesUnavailable:   f.Rules(rules.NewEngine(sets, rules.WithLogger(log))),
		request.CodeLimiterUnavailable: f.RateLimit(limiter),
	}
}

func testAnOutageIsLoggedOnASkippedRoute(t *testing.T, f *Framework) {
	for code, guard := range failingStores(t, f, discard) {
		s := newService(t, f)
		s.serve("/pay", respond(200, ""), s.logger(f.WithSkip(func(*http.Request) bool { return true })), f.auth(), guard)
		s.send(payment("Tenant", "acme")).isProblem(503, code)
		expect(t, s.logs.only(), record{"msg": "request", "level": "ERROR", "status": 503.0})
		s.logs.hides(secret)
	}
}

func testWhatBelayLogsIsRedacted(t *testing.T, f *Framework) {
	out := &logs{t: t}
	out.captureDefault()
	for code, guard := range failingStores(t, f, out.logger()) {
		before := len(out.all())
		newService(t, f).serve("/pay", respond(200, ""), f.auth(), guard).send(payment("Tenant", "acme")).isProblem(503, code)
		if len(out.all()) == before {
			t.Errorf("without Logger, %s is not logged", code)
		}
	}
	out.hides(secret)
}
