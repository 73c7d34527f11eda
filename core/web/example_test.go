package web_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

// An adapter for another framework is this small. Programs on net/http use nethttpmw.
func ExampleAccessLog() {
	brief := &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == "time" || a.Key == "duration" || a.Key == "request_id" {
			return slog.Attr{}
		}
		return a
	}}
	accessLog := web.NewAccessLog(slog.New(slog.NewTextHandler(os.Stdout, brief)))
	serve := func(w http.ResponseWriter, r *http.Request, next http.HandlerFunc) {
		e := accessLog.Begin(w, r)
		defer func() { e.End(web.Outcome{Route: "/rates", Panic: recover()}) }()
		next(e.Writer(), e.Request)
	}

	serve(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/rates?api_key=k9Zq2xW7pL", nil), func(_ http.ResponseWriter, r *http.Request) {
		web.Log(r.Context()).Info("asking the bank as k9Zq2xW7pL")
	})
	// Output:
	// level=INFO msg="asking the bank as [REDACTED]"
	// level=INFO msg=request method=GET route=/rates path=/rates query="api_key=[REDACTED]" status=200 bytes=0 client_ip=192.0.2.1
}

// logged stands for an adapter's Logger middleware.
func logged(next http.HandlerFunc, opts ...web.LoggerOption) http.HandlerFunc {
	accessLog := web.NewAccessLog(slog.New(slog.DiscardHandler), opts...)
	return func(w http.ResponseWriter, r *http.Request) {
		e := accessLog.Begin(w, r)
		defer func() { e.End(web.Outcome{Panic: recover()}) }()
		next(e.Writer(), e.Request)
	}
}

// guarded stands for an adapter's Idempotent middleware.
func guarded(next http.HandlerFunc, opts ...web.IdempotentOption) http.HandlerFunc {
	once := web.NewIdempotency(idempotent.NewMemoryStore(), opts...)
	return func(w http.ResponseWriter, r *http.Request) {
		served := once.Serve(w, r, func(w http.ResponseWriter, r *http.Request) web.Failure {
			next(w, r)
			return web.Failure{}
		})
		if served == web.Unguarded {
			next(w, r)
		}
	}
}

// The client can put anything at the left of X-Forwarded-For. Only what trusted proxies
// have appended counts.
func ExampleClientIP() {
	handler := logged(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(web.ClientIP(r.Context()))
	}, web.WithTrustedProxies(netip.MustParsePrefix("10.0.0.0/8")))

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.RemoteAddr = "10.0.0.1:4000"
	r.Header.Set("X-Forwarded-For", "127.0.0.1, 203.0.113.9, 10.0.0.2")
	handler(httptest.NewRecorder(), r)
	// Output: 203.0.113.9
}

func ExampleWithClientIPHeader() {
	handler := logged(func(_ http.ResponseWriter, r *http.Request) {
		fmt.Println(web.ClientIP(r.Context()))
	}, web.WithProxyHops(1), web.WithClientIPHeader("Forwarded"))

	r := httptest.NewRequest(http.MethodGet, "/", nil)
	r.Header.Set("Forwarded", `for="[2001:db8::7]:4711";proto=https`)
	handler(httptest.NewRecorder(), r)
	// Output: 2001:db8::7
}

// A renderer on the outermost middleware also writes the refusals of those inside it.
func ExampleWithProblemRenderer() {
	ownFormat := web.WithProblemRenderer(func(w http.ResponseWriter, _ *http.Request, p web.Problem) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(p.Status)
		fmt.Fprintf(w, `{"ok":false,"code":%q}`, p.Code)
	})
	handler := logged(guarded(http.NotFound), ownFormat)

	w := httptest.NewRecorder()
	handler(w, httptest.NewRequest(http.MethodPost, "/payments", nil))
	fmt.Println(w.Code, w.Body)
	// Output: 400 {"ok":false,"code":"key_missing"}
}

// A declined card is a final answer, so a retry must not present the card again.
func ExampleKeepResponse() {
	handler := guarded(func(w http.ResponseWriter, r *http.Request) {
		fmt.Println("presenting the card for", web.IdempotencyKey(r.Context()))
		web.KeepResponse(r.Context())
		w.WriteHeader(http.StatusPaymentRequired)
	})

	for range 2 {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/payments", nil)
		r.Header.Set("Idempotency-Key", "order-17")
		handler(w, r)
		fmt.Println(w.Code)
	}
	// Output:
	// presenting the card for order-17
	// 402
	// 402
}
