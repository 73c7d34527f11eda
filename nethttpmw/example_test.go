package nethttpmw_test

import (
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"time"

	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
)

var hello = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })

// Only Logger is told of the load balancer, and the rules still see the real client.
func ExampleLogger() {
	engine := rules.NewEngine(rules.Static{"shop": {Deny: []rules.Rule{{ID: "botnet", IPs: []string{"203.0.113.0/24"}}}}})

	mux := http.NewServeMux()
	mux.HandleFunc("GET /hello", func(w http.ResponseWriter, r *http.Request) {
		web.Log(r.Context()).Info("greeting") // This record carries the request's ID.
		fmt.Fprint(w, "hello, ", web.ClientIP(r.Context()))
	})

	logged := nethttpmw.Logger(slog.Default(), web.WithTrustedProxies(netip.MustParsePrefix("10.0.0.0/8")))
	checked := nethttpmw.Rules(engine, web.WithDefaultTenant("shop"))
	handler := logged(checked(mux))

	for _, client := range []string{"198.51.100.20", "203.0.113.9"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/hello", nil)
		r.RemoteAddr = "10.0.0.1:4000"
		r.Header.Set("X-Forwarded-For", client)
		handler.ServeHTTP(w, r)
		fmt.Println(client, w.Code)
	}
	// Output:
	// 198.51.100.20 200
	// 203.0.113.9 403
}

func ExampleRules() {
	engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{{ID: "fraud", Accounts: []string{"mallory"}}}}})
	guard := nethttpmw.Rules(engine, web.WithTrustedProxies(netip.MustParsePrefix("10.0.0.0/8")))

	for _, account := range []string{"ann", "mallory"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r = nethttpmw.SetCaller(r, web.Caller{Tenant: "acme", Account: account}) // Your authentication does this.
		guard(hello).ServeHTTP(w, r)
		fmt.Println(account, w.Code)
	}
	// Output:
	// ann 200
	// mallory 403
}

func ExampleRateLimit() {
	limiter, err := ratelimit.New("api", ratelimit.Smooth(10, time.Hour, 2))
	if err != nil {
		log.Panic(err)
	}
	limit := nethttpmw.RateLimit(limiter)

	for range 3 {
		w := httptest.NewRecorder()
		limit(hello).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}
