// This program measures each middleware, and all four, against the bare framework.
package main

import (
	"bytes"
	"context"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strconv"
	"time"

	sloggin "github.com/samber/slog-gin"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/echomw"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/internal/bench"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/nethttpmw"
)

func main() {
	bench.Main(func() (tables []bench.Table) {
		for _, f := range frameworks.All() {
			tables = append(tables, bench.Table{Title: "Middleware on " + f.Name + ", with state in memory", Entries: func() []bench.Entry { return entries(f) }})
			if f.Name == "gin" {
				tables = append(tables, bench.Table{Title: "Access logs on gin, as JSON", Entries: func() []bench.Entry {
					return []bench.Entry{
						entry("samber/slog-gin", f, frameworks.Middleware{Gin: sloggin.New(jsonLogger())}),
						entry("Logger", f, frameworks.Logger(jsonLogger())),
					}
				}})
			}
		}
		return tables
	})
}

func jsonLogger() *slog.Logger { return slog.New(slog.NewJSONHandler(io.Discard, nil)) }

func entries(f frameworks.Framework) []bench.Entry {
	var set rules.RuleSet
	for i := range 500 {
		prefix := netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i >> 8), byte(i), 0}), 24).String()
		set.Deny = append(set.Deny, rules.Rule{ID: prefix, IPs: []string{prefix}}, rules.Rule{ID: strconv.Itoa(i), Accounts: []string{"user" + strconv.Itoa(i)}})
	}
	engine := rules.NewEngine(rules.Static{"acme": set})
	limiter := bench.Must(ratelimit.New("bench", ratelimit.Window(1e9, time.Minute)))

	logger, auth := frameworks.Logger(jsonLogger()), frameworks.Auth()
	limited := frameworks.Middleware{HTTP: nethttpmw.RateLimit(limiter), Gin: ginmw.RateLimit(limiter), Echo: echomw.RateLimit(limiter)}
	checked := frameworks.Middleware{HTTP: nethttpmw.Rules(engine), Gin: ginmw.Rules(engine), Echo: echomw.Rules(engine)}
	once := func() frameworks.Middleware { return frameworks.Idempotent(idempotent.NewMemoryStore()) }
	return []bench.Entry{
		entry("bare, with SetCaller", f, auth),
		entry("Logger", f, logger, auth),
		entry("RateLimit", f, auth, limited),
		entry("Rules (1,000)", f, auth, checked),
		entry("Idempotent (a new key)", f, auth, once()),
		entry("all four", f, logger, auth, limited, checked, once()),
	}
}

var (
	payment = []byte(`{"amount":12500,"currency":"EUR","customer":"cus_9s6XKzkNRiz8i3","reference":"order-58213"}`)
	receipt = []byte(`{"id":"pay_3MtwBwLkdIwHu7ix","status":"captured","amount":12500,"currency":"EUR"}`)
)

func pay(_ context.Context, w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusCreated)
	_, err := w.Write(receipt)
	return err
}

// entry sends requests straight to the framework, with no network between them.
func entry(name string, f frameworks.Framework, middleware ...frameworks.Middleware) bench.Entry {
	server := f.Serve("/orders/{id}/pay", pay, middleware...)
	w, body, key := &bench.Sink{Headers: make(http.Header)}, bytes.NewReader(nil), []string{""}
	template := httptest.NewRequest(http.MethodPost, "/orders/58213/pay?expand=customer", body)
	template.ContentLength = int64(len(payment))
	template.Header = http.Header{
		"Authorization": {"Bearer 6f1c0b9e4d7a48c2a3b5e8d09f7c6a21"}, "Content-Type": {"application/json"}, "User-Agent": {"checkout/2.4"},
		"Tenant": {"acme"}, "Account": {"ann"}, "Idempotency-Key": key,
	}
	sent := 0
	return bench.Entry{Name: name, Run: func() {
		sent++
		key[0] = strconv.Itoa(sent)
		clear(w.Headers)
		body.Reset(payment)
		r := *template
		server.ServeHTTP(w, &r)
		if w.Status != http.StatusCreated {
			log.Panicf("%s: the status is %d", name, w.Status)
		}
	}}
}
