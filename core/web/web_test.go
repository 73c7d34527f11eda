package web_test

import (
	"bytes"
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

func TestAdmitInheritsTheLoggersProxies(t *testing.T) {
	accessLog := web.NewAccessLog(slog.New(slog.DiscardHandler), web.WithTrustedProxies(netip.MustParsePrefix("192.0.2.0/24")))
	engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{{IPs: []string{"203.0.113.9"}}}}})
	limit, check := web.NewRateGate(newLimiter(t)), web.NewRuleGate(engine, web.WithDefaultTenant("acme"))
	for _, c := range []struct {
		client string
		status int
	}{{"203.0.113.9", 403}, {"198.51.100.1", 200}, {"198.51.100.2", 200}, {"198.51.100.2", 429}} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.Header.Set("X-Forwarded-For", c.client)
		e := accessLog.Begin(w, r)
		admitted := limit.Admit(e.Writer(), e.Request) && check.Admit(e.Writer(), e.Request)
		e.End(web.Outcome{})
		if w.Code != c.status || admitted != (c.status == 200) {
			t.Errorf("%s got %d, want %d; admitted: %v", c.client, w.Code, c.status, admitted)
		}
	}
}

func TestWithRouteNamesTheSegments(t *testing.T) {
	var out bytes.Buffer
	route := web.WithRoute(func(*http.Request) string { return "GET /reset/{token}" })
	accessLog := web.NewAccessLog(slog.New(slog.NewTextHandler(&out, nil)), route)
	accessLog.Begin(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/reset/abc", nil)).End(web.Outcome{})
	if !strings.Contains(out.String(), "route=/reset/{token} path=/reset/[REDACTED] ") {
		t.Errorf("the record is %s", &out)
	}
}

type oneValue []byte

func (v *oneValue) Do(context.Context, idempotent.Op, func(context.Context) ([]byte, error)) (idempotent.Result, error) {
	return idempotent.Result{Value: *v, Replayed: true}, nil
}

func TestAStoredResponseIsReplayed(t *testing.T) {
	encrypted := web.WithEncryption(web.EncryptionKey{ID: "1", Secret: redact.NewSecret(strings.Repeat("1", 32))})
	header := http.Header{"link": {"<a>", "<b>"}, "Set-Cookie": {"session=1"}}
	value, err := web.StoredResponse(idempotent.Key("http", "", "", "", "", "k"), 201, header, []byte("paid"), encrypted)
	if err != nil || bytes.Contains(value, []byte("paid")) {
		t.Fatalf("got %q, %v", value, err)
	}
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", nil)
	r.Header.Set("Idempotency-Key", "k")
	web.NewIdempotency((*oneValue)(&value), encrypted).Serve(w, r, nil)
	if w.Code != 201 || w.Body.String() != "paid" || len(w.Header()["Link"]) != 2 || w.Header().Get("Set-Cookie") != "" {
		t.Errorf("the replay is %d %v %q", w.Code, w.Header(), w.Body)
	}

	for status, body := range map[int][]byte{199: nil, 200: make([]byte, 3<<20+1)} {
		if _, err := web.StoredResponse("record", status, nil, body); err == nil {
			t.Errorf("a %d with %d bytes was accepted", status, len(body))
		}
	}
}

func TestALoggerMadeEarlierFollowsTheDefaultRedactor(t *testing.T) {
	var out bytes.Buffer
	accessLog := web.NewAccessLog(slog.New(slog.NewTextHandler(&out, nil)))
	own, err := redact.New(redact.WithKeys("voucher"))
	if err != nil {
		t.Fatal(err)
	}
	defer redact.SetDefault(redact.Default())
	redact.SetDefault(own)
	accessLog.Begin(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/summer", nil)).End(web.Outcome{Route: "/{voucher}"})
	if !strings.Contains(out.String(), " path=/[REDACTED] ") {
		t.Errorf("the record is %s", &out)
	}
}
