package websuite

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var recordCases = cases{
	testOneRecordForEachRequest,
	testTheLevelFollowsTheStatus,
	testHeadersBodiesAndAttrsAreLoggedRedacted,
	testABodyIsCutAfterRedaction,
	testASkippedRequestIsNotLogged,
	testRequestIDs,
	testTheRequestsCredentialsAreMaskedUnderAnyKey,
	testTheSecretsInABodyAreMaskedUnderAnyKey,
	testAClientCannotBlankItsRecord,
	testTheLoggersOwnRedactorIsUsed,
	testAWrappedHandlerKeepsTheServicesKeys,
	testATokenIsMaskedInARequestThatReachedNoRoute,
	testANewlineCannotForgeARecord,
}

// logged starts a service with only Logger and authentication.
func logged(t *testing.T, f *Framework, route string, h Handler, opts ...web.LoggerOption) *service {
	s := newService(t, f)
	return s.serve(route, h, s.logger(opts...), f.auth())
}

func newRedactor(t *testing.T, opts ...redact.Option) *redact.Redactor {
	t.Helper()
	r, err := redact.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func testOneRecordForEachRequest(t *testing.T, f *Framework) {
	const route = "/users/{id}/reset/{token}"
	s := logged(t, f, route, respond(201, "hello"))
	got := s.send(newRequest("POST /users/usr4821937465/reset/"+secret+"?api_key=x7Wv&page=2", "", "Tenant", "acme", "Account", "17"))
	got.isFresh(201).says("hello")

	r := s.logs.only()
	expectRoute(t, r, route)
	expect(t, r, record{
		"level": "INFO", "msg": "request", "method": "POST", "path": "/users/usr4821937465/reset/[REDACTED]",
		"query": "api_key=[REDACTED]&page=2", "status": 201.0, "bytes": 5.0, "client_ip": "192.0.2.1",
		"request_id": got.header.Get("X-Request-Id"), "tenant": "acme", "account": "17",
	})
	if _, ok := r["duration"].(float64); !ok {
		t.Errorf("the duration is %v", r["duration"])
	}
}

func testTheLevelFollowsTheStatus(t *testing.T, f *Framework) {
	for status, level := range map[int]string{204: "INFO", 304: "INFO", 404: "WARN", 503: "ERROR"} {
		s := logged(t, f, "/a", respond(status, ""))
		s.send(newRequest("GET /a", "")).isFresh(status)
		expect(t, s.logs.only(), record{"level": level, "status": float64(status)})
	}

	s := logged(t, f, "/a", func(context.Context, http.ResponseWriter, *http.Request) error { return errors.New("token=" + secret) })
	s.send(newRequest("GET /missing", "")).isFresh(404)
	expect(t, s.logs.last(), record{"level": "WARN", "status": 404.0, "route": ""})
	s.send(newRequest("GET /a", "")).isFresh(500)
	expect(t, s.logs.last(), record{"level": "ERROR", "status": 500.0})
	if !f.NoHandlerErrors {
		expect(t, s.logs.last(), record{"error": "token=[REDACTED]"})
	}
}

func testHeadersBodiesAndAttrsAreLoggedRedacted(t *testing.T, f *Framework) {
	const body, masked = `{"user":"ada","password":"x7Wv"}`, `{"user":"ada","password":"[REDACTED]"}`
	setCookie := func(ctx context.Context, w http.ResponseWriter, r *http.Request) error {
		w.Header().Set("Set-Cookie", "sid="+secret)
		return echoBody(ctx, w, r)
	}
	own := func(*http.Request) []slog.Attr { return []slog.Attr{slog.String("region", "eu"), slog.Int("pin", 7)} }
	s := logged(t, f, "/a", setCookie, web.WithRequestHeaders(), web.WithResponseHeaders("set-cookie"), web.WithBodies(100), f.WithAttrs(own))
	s.send(newRequest("POST /a", body, "Authorization", "Bearer x7Wv", "Accept", "*/*")).says(body)

	r := s.logs.only()
	expect(t, r, record{
		"response_headers": map[string]any{"Set-Cookie": "[REDACTED]"},
		"request_body":     masked, "response_body": masked, "region": "eu", "pin": "[REDACTED]",
	})
	requestHeaders, _ := r["request_headers"].(map[string]any)
	expect(t, requestHeaders, record{"Accept": "*/*", "Authorization": "[REDACTED]"})

	s.send(newRequest("POST /a", body, "Content-Type", "image/png")).says(body)
	expect(t, s.logs.last(), record{"request_body": nil})
}

func testABodyIsCutAfterRedaction(t *testing.T, f *Framework) {
	// The limit falls inside the secret, which is known only by what follows it.
	body := "redis://:" + secret + "@cache" + strings.Repeat(" more", 100_000)
	s := logged(t, f, "/a", echoBody, web.WithBodies(14))
	s.send(newRequest("POST /a", body)).says(body)
	expect(t, s.logs.only(), record{"request_body": "redis://:[RE…"})

	readHalf := func(_ context.Context, _ http.ResponseWriter, r *http.Request) error {
		_, err := io.ReadFull(r.Body, make([]byte, len("use redis://:")+len(secret)/2))
		return err
	}
	s = logged(t, f, "/a", readHalf, web.WithBodies(100))
	s.send(newRequest("POST /a", "use redis://:"+secret+"@cache")).isFresh(200)
	s.logs.hides(secret[:len(secret)/2])
}

func testASkippedRequestIsNotLogged(t *testing.T, f *Framework) {
	s := logged(t, f, "/{name}", respond(503, ""), f.WithSkip(func(r *http.Request) bool { return r.URL.Path == "/health" }))
	if got := s.send(newRequest("GET /health", "")); got.header.Get("X-Request-Id") == "" {
		t.Error("a skipped request has no ID")
	}
	s.send(newRequest("GET /other", ""))
	expect(t, s.logs.only(), record{"path": "/other"})
}

func testRequestIDs(t *testing.T, f *Framework) {
	tellID := func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
		web.Log(ctx).Info("inside")
		return write(w, 200, web.RequestID(ctx))
	}
	for id, kept := range map[string]bool{"req-17": true, "": false, "a b": false, strings.Repeat("a", 129): false, "token=" + secret: false} {
		s := logged(t, f, "/a", tellID)
		got := s.send(newRequest("GET /a", "", "X-Request-Id", id)).body
		if got == "" || (got == id) != kept {
			t.Errorf("given %q, the ID is %q", id, got)
		}
		for _, r := range s.logs.all() {
			expect(t, r, record{"request_id": got})
		}
	}
}

func testTheRequestsCredentialsAreMaskedUnderAnyKey(t *testing.T, f *Framework) {
	basic := newRequest("GET /a", "")
	basic.SetBasicAuth("ada", secret)
	for _, r := range []*http.Request{
		basic,
		newRequest("GET /a", "", "Authorization", "Bearer "+secret),
		newRequest("GET /a", "", "Cookie", "theme=dark; a="+secret),
		newRequest("GET /a", "", "Cookie", "a=%6b"+secret[1:]),
		newRequest("GET /a", "", "X-Api-Key", secret),
		newRequest("GET /a?access_token=%6b"+secret[1:], ""),
	} {
		s := newService(t, f)
		own := slog.New(redact.Default().Handler(s.logs.handler()))
		s.serve("/a", func(ctx context.Context, _ http.ResponseWriter, _ *http.Request) error {
			web.Log(ctx).Info("unknown "+secret, "note", secret)
			own.InfoContext(ctx, "unknown "+secret, "note", secret)
			return nil
		}, s.logger(), f.auth())
		r.Header.Set("Account", secret)
		s.send(r)
		s.logs.hides(secret)
		if strings.Count(s.logs.String(), "unknown [REDACTED]") != 2 {
			t.Errorf("%v gives %s", r.Header, s.logs)
		}
	}
}

func testTheSecretsInABodyAreMaskedUnderAnyKey(t *testing.T, f *Framework) {
	quote := func(ctx context.Context, _ http.ResponseWriter, r *http.Request) error {
		_, _ = io.ReadAll(r.Body)
		web.Log(ctx).Info("cannot parse " + secret)
		return errors.New("cannot parse " + secret)
	}
	for _, s := range []*service{
		logged(t, f, "/pay", quote, web.WithBodies(100)),
		logged(t, f, "/pay", quote, web.WithBodySecrets()),
		setup{handler: quote}.start(t, f),
	} {
		s.send(paymentOf(`{"password":"` + secret + `"}`)).isFresh(500)
		s.logs.hides(secret)
		expect(t, s.logs.others()[0], record{"msg": "cannot parse [REDACTED]"})
	}
}

func testAClientCannotBlankItsRecord(t *testing.T, f *Framework) {
	s := newService(t, f)
	s.serve("/payments", respond(200, ""), f.Logger(slog.New(redact.Default().Handler(s.logs.handler()))))
	s.send(newRequest("GET /payments", "", "Cookie", `a=192.0.2.1; b=/payments; d=client_ip; e="status":200`))
	expect(t, s.logs.only(), record{"client_ip": "192.0.2.1", "route": "/payments", "status": 200.0})
}

func testTheLoggersOwnRedactorIsUsed(t *testing.T, f *Framework) {
	s, redactor := newService(t, f), newRedactor(t, redact.WithExemptKeys("token"))
	s.serve("/a", respond(200, ""), f.Logger(slog.New(redactor.Handler(s.logs.handler()))))
	s.send(newRequest("GET /a?token=USDC&pin=7", ""))
	expect(t, s.logs.last(), record{"query": "token=USDC&pin=[REDACTED]"})
	s.send(newRequest("GET /share/"+secret, ""))
	expect(t, s.logs.last(), record{"path": "/share/[REDACTED]"})
}

// passThrough stands for a handler of the service's own, such as one that adds trace IDs.
type passThrough struct{ slog.Handler }

func testAWrappedHandlerKeepsTheServicesKeys(t *testing.T, f *Framework) {
	redactor := newRedactor(t, redact.WithKeys("voucher"))
	for name, wrap := range map[string]func(slog.Handler) slog.Handler{
		"MultiHandler": func(h slog.Handler) slog.Handler { return slog.NewMultiHandler(slog.DiscardHandler, h) },
		"own wrapper":  func(h slog.Handler) slog.Handler { return passThrough{h} },
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t, f)
			s.serve("/redeem/{voucher}", func(ctx context.Context, _ http.ResponseWriter, _ *http.Request) error {
				web.Log(ctx).Info("checking " + secret)
				return nil
			}, f.Logger(slog.New(wrap(redactor.Handler(s.logs.handler())))))
			s.send(newRequest("GET /redeem/summer", "", "X-Voucher", secret))
			expect(t, s.logs.last(), record{"path": "/redeem/[REDACTED]"})
			s.logs.hides(secret)
		})
	}
}

func testATokenIsMaskedInARequestThatReachedNoRoute(t *testing.T, f *Framework) {
	s := newService(t, f)
	s.serve("/share/{token}", respond(200, ""), s.logger(), f.RateLimit(newLimiter(t, perHour(2))))
	s.send(newRequest("HEAD /v2/shared/"+secret+"/index.html", "")).isFresh(404)
	expect(t, s.logs.last(), record{"path": "/v2/shared/[REDACTED]/index.html"})
	s.send(newRequest("GET /share/"+secret, "")).isFresh(200)
	s.send(newRequest("GET /share/"+secret, "")).isProblem(429, request.CodeRateLimited)
	expect(t, s.logs.last(), record{"path": "/share/[REDACTED]"})
	s.logs.hides(secret)
}

func testANewlineCannotForgeARecord(t *testing.T, f *Framework) {
	const forged = "a\r\nlevel=INFO\x1b[2J\u2028"
	s := newService(t, f)
	forgeCaller := f.Authenticate(func(http.Header) (web.Caller, bool) { return web.Caller{Tenant: forged}, true })
	s.serve("/{name}", func(_ context.Context, _ http.ResponseWriter, r *http.Request) error {
		_, _ = io.ReadAll(r.Body)
		return errors.New(forged)
	}, s.logger(web.WithRequestHeaders("Note"), web.WithBodies(100)), forgeCaller)
	s.send(newRequest("POST /a%0Alevel=INFO", forged, "Note", "a\u2028b"))

	r := s.logs.only()
	expect(t, r, record{"request_headers": map[string]any{"Note": `a\u2028b`}})
	for key, value := range r { // as a handler that escapes nothing would get them
		if text, _ := value.(string); strings.ContainsAny(text, "\r\n\x1b\u2028") {
			t.Errorf("%s is %q", key, text)
		}
	}
}
