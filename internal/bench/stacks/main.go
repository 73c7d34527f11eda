// This program measures the adapters for echo v5, Fiber, chi and gRPC, each against its bare
// stack. Requests go straight to the framework, with no network between them.
package main

import (
	"io"
	"log/slog"
	"strconv"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/bench"
)

func main() {
	bench.Main(func() []bench.Table {
		return []bench.Table{
			{Title: "Middleware on echo v5, with state in memory", Entries: onEcho.entries},
			{Title: "Middleware on Fiber, with state in memory", Entries: onFiber.entries},
			{Title: "Middleware on chi, with state in memory", Entries: onChi.entries},
			{Title: "Interceptors on gRPC, with state in memory", Entries: onGRPC.entries},
			{Title: "Access logs on gRPC, as JSON", Entries: grpcLoggers},
		}
	})
}

var (
	caller  = web.Caller{Tenant: "acme", Account: "ann"}
	payment = []byte(`{"amount":12500,"currency":"EUR","customer":"cus_9s6XKzkNRiz8i3","reference":"order-58213"}`)
	receipt = []byte(`{"id":"pay_3MtwBwLkdIwHu7ix","status":"captured","amount":12500,"currency":"EUR"}`)
	headers = map[string]string{
		"Authorization": "Bearer 6f1c0b9e4d7a48c2a3b5e8d09f7c6a21",
		"Content-Type":  "application/json",
		"User-Agent":    "checkout/2.4",
	}
)

func jsonLogger() *slog.Logger { return slog.New(slog.NewJSONHandler(io.Discard, nil)) }

// stack is an adapter, whose framework has middleware of type M.
type stack[M any] struct {
	logger       func(*slog.Logger, ...web.LoggerOption) M
	rateLimit    func(*ratelimit.Limiter, ...web.RateLimitOption) M
	rules        func(*rules.Engine, ...web.RulesOption) M
	idempotent   func(idempotent.Store, ...web.IdempotentOption) M
	authenticate M
	// serve returns a function that sends one request through the chain, with a key.
	serve func(chain ...M) (send func(key string))
}

func (s stack[M]) entries() []bench.Entry {
	var set rules.RuleSet
	for i := range 1000 {
		set.Deny = append(set.Deny, rules.Rule{Accounts: []string{"user" + strconv.Itoa(i)}})
	}
	logger := s.logger(jsonLogger())
	limited := s.rateLimit(bench.Must(ratelimit.New("bench", ratelimit.Window(1e9, time.Minute))))
	checked := s.rules(rules.NewEngine(rules.Static{caller.Tenant: set}))
	once := func() M { return s.idempotent(idempotent.NewMemoryStore()) }
	return []bench.Entry{
		s.entry("bare, with SetCaller", s.authenticate),
		s.entry("Logger", logger, s.authenticate),
		s.entry("RateLimit", s.authenticate, limited),
		s.entry("Rules (1,000)", s.authenticate, checked),
		s.entry("Idempotent (a new key)", s.authenticate, once()),
		s.entry("all four", logger, s.authenticate, limited, checked, once()),
	}
}

func (s stack[M]) entry(name string, chain ...M) bench.Entry {
	send, sent := s.serve(chain...), 0
	return bench.Entry{Name: name, Run: func() {
		sent++
		send(strconv.Itoa(sent))
	}}
}
