package websuite

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var chargingCases = cases{
	testARetryIsReplayedPastTheLimit,
	testARetryWithinTheLimitSpendsNothing,
	testAnyKindOfKeyIsReplayedPastTheLimit,
	testARetryInFlightOrHeldIsToldSoPastTheLimit,
	testNothingElsePassesTheLimit,
	testALimitedCallerLearnsNothingFromInnerMiddleware,
	testRefusalsByTheRulesDoNotCostARetryItsReplay,
	testLookUpsPastTheLimitAreBounded,
	testLimitersPassOrFailTogether,
	testFailuresAreRefundedByTheOption,
	testAHandlerSettlesRefundsAndResets,
	testALimiterInADryRunRefusesNothing,
	testTheDraftsHeadersListEveryLimiter,
}

func namedLimiter(t *testing.T, name string, limit ratelimit.Limit) *ratelimit.Limiter {
	t.Helper()
	l, err := ratelimit.New(name, limit)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func costing(f *Framework, n int64) web.RateLimitOption {
	return f.WithCost(func(*http.Request) (int64, error) { return n, nil })
}

// annPays is a payment of Ann's with this key. The other headers are names and values.
func annPays(key string, header ...string) *http.Request {
	return newRequest("POST /pay", `{"order":7}`, append([]string{"Tenant", "acme", "Account", "ann", keyHeader, key}, header...)...)
}

func annHasLeft(t *testing.T, l *ratelimit.Limiter, want int64) {
	t.Helper()
	if got := l.AllowN(t.Context(), ratelimit.Key{Tenant: "acme", Name: "account:ann"}, 0).Remaining; got != want {
		t.Errorf("%s has %d left, want %d", l.Name(), got, want)
	}
}

// eachLayout runs test with nothing between the limiter and Idempotent, and with middleware
// of the program's own there. In the second case most adapters cannot see ahead to the guard.
func eachLayout(t *testing.T, f *Framework, test func(t *testing.T, between ...Middleware)) {
	t.Run("direct", func(t *testing.T) { test(t) })
	t.Run("opaque", func(t *testing.T) { test(t, f.Before(func(http.ResponseWriter, *http.Request) {})) })
}

func before(first Middleware, rest []Middleware) []Middleware {
	return append([]Middleware{first}, rest...)
}

func testARetryIsReplayedPastTheLimit(t *testing.T, f *Framework) {
	eachLayout(t, f, func(t *testing.T, between ...Middleware) {
		outer, money, inner := namedLimiter(t, "outer", perHour(9)), namedLimiter(t, "money", perHour(100)), namedLimiter(t, "inner", perHour(9))
		gates := []Middleware{f.RateLimit(outer), f.RateLimit(money, costing(f, 60)), f.RateLimit(inner), f.Rules(acmeEngine())}
		s := setup{outer: append(gates, between...)}.start(t, f)
		first := s.send(annPays("a")).isFresh(201)
		s.send(annPays("a")).isReplayOf(first).has("Retry-After")
		s.wantNoted(map[string]string{"rate_limit": "limited", "idempotency": "replayed"})
		s.send(annPays("b")).isProblem(429, request.CodeRateLimited)
		s.wantNoted(map[string]string{"rate_limit": "limited", "rate_limiter": "money"})
		s.ran(1)
		annHasLeft(t, outer, 8)
		annHasLeft(t, money, 40)
		annHasLeft(t, inner, 8)
	})
}

func testARetryWithinTheLimitSpendsNothing(t *testing.T, f *Framework) {
	l := namedLimiter(t, "money", perHour(100))
	s := setup{outer: []Middleware{f.RateLimit(l, costing(f, 30))}}.start(t, f)
	first := s.send(annPays("a")).isFresh(201)
	for range 5 {
		s.send(annPays("a")).isReplayOf(first).has("RateLimit-Remaining", "70")
	}
	annHasLeft(t, l, 70)

	down := storeFunc(func(context.Context, idempotent.Op, effect) (idempotent.Result, error) {
		return idempotent.Result{}, idempotent.ErrUnavailable
	})
	s = setup{store: down, outer: []Middleware{f.RateLimit(l, costing(f, 30))}}.start(t, f)
	s.send(annPays("b")).isProblem(503, request.CodeStoreUnavailable)
	annHasLeft(t, l, 70)
}

func testAnyKindOfKeyIsReplayedPastTheLimit(t *testing.T, f *Framework) {
	pay := func(order string) *http.Request {
		return newRequest("POST /pay", `{"order":`+order+`}`, "Account", "ann", "Delivery", order, "Content-Type", "application/json")
	}
	for name, opts := range map[string]options{
		"header":      {web.WithKeyFromHeader("Delivery")},
		"field":       {web.WithKeyFromField("order")},
		"fingerprint": {web.WithKeyFromFingerprint(time.Hour)},
		"rotation":    {web.WithKeyFromFingerprint(time.Hour), web.WithEncryption(key2, key1)},
	} {
		t.Run(name, func(t *testing.T) {
			// This limiter comes before the authentication, so it does not know the caller.
			s := newService(t, f)
			s.serve("/pay", respond(201, "paid"), f.RateLimit(newLimiter(t, perHour(1))), f.auth(), f.Idempotent(idempotent.NewMemoryStore(), opts...))
			first := s.send(pay("1")).isFresh(201)
			s.send(pay("1")).isReplayOf(first)
			s.send(pay("2")).isProblem(429, request.CodeRateLimited)
			s.ran(1)
		})
	}
}

func testARetryInFlightOrHeldIsToldSoPastTheLimit(t *testing.T, f *Framework) {
	eachLayout(t, f, func(t *testing.T, between ...Middleware) {
		var s *service
		l := newLimiter(t, perHour(1))
		s = setup{outer: before(f.RateLimit(l, web.WithRefundOnFailure()), between), handler: func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
			s.send(annPays("a")).isProblem(409, request.CodeKeyInFlight).has("Retry-After", "1")
			web.HoldKey(ctx)
			return write(w, 504, "")
		}}.start(t, f)
		s.send(annPays("a")).isFresh(504)
		annHasLeft(t, l, 0) // The payment may have been made.
		s.send(annPays("a")).isProblem(409, request.CodeKeyHeld)
		s.ran(1)
	})
}

func testNothingElsePassesTheLimit(t *testing.T, f *Framework) {
	eachLayout(t, f, func(t *testing.T, between ...Middleware) {
		s := setup{outer: before(f.RateLimit(newLimiter(t, perHour(1))), between), options: options{web.WithOptionalKey()}}.start(t, f)
		s.send(annPays("a")).isFresh(201)
		ann := []string{"Tenant", "acme", "Account", "ann", keyHeader}
		for _, line := range []string{"POST /pay", "POST /other", "PUT /pay", "GET /pay"} {
			for _, key := range []string{"a", "b", "null", "not a key"} {
				s.send(newRequest(line, "", append(ann, key)...)).isProblem(429, request.CodeRateLimited)
			}
		}
		s.ran(1)
	})

	unguarded := newSite(t, f, f.RateLimit(newLimiter(t, perHour(1))))
	unguarded.want(200, with("Idempotency-Key: a"))
	unguarded.want(429, with("Idempotency-Key: a"))

	// The guard is outside this limiter, so it cannot stop what the limiter passes on.
	reversed := setup{inner: []Middleware{f.RateLimit(newLimiter(t, perHour(1)))}}.start(t, f)
	first := reversed.send(annPays("a")).isFresh(201)
	reversed.send(annPays("b")).isProblem(429, request.CodeRateLimited)
	reversed.send(annPays("a")).isReplayOf(first)
	reversed.ran(1)
}

func testALimitedCallerLearnsNothingFromInnerMiddleware(t *testing.T, f *Framework) {
	hint := f.Before(func(w http.ResponseWriter, r *http.Request) { w.Header().Set("Hint", r.Header.Get("Nickname")) })
	s := setup{outer: []Middleware{f.RateLimit(newLimiter(t, perHour(1))), hint, f.Rules(acmeEngine())}}.start(t, f)
	first := s.send(annPays("a")).isFresh(201)
	s.send(annPays("a", "Nickname", "mallory")).isProblem(429, request.CodeRateLimited).has("Hint") // The rules deny it.
	s.send(annPays("b", "Nickname", "annie")).isProblem(429, request.CodeRateLimited).has("Hint")
	s.send(annPays("a")).isReplayOf(first)
}

func testRefusalsByTheRulesDoNotCostARetryItsReplay(t *testing.T, f *Framework) {
	eachLayout(t, f, func(t *testing.T, between ...Middleware) {
		locate := f.WithLocation(func(r *http.Request, _ netip.Addr) (string, error) {
			if r.Header.Get("Outage") != "" {
				return "", errOutage
			}
			return "", nil
		})
		gates := []Middleware{f.RateLimit(newLimiter(t, perHour(1))), f.Rules(acmeEngine(), locate)}
		s := setup{outer: append(gates, between...)}.start(t, f)
		first := s.send(annPays("a")).isFresh(201)
		for range 5 {
			// The limit's own Retry-After would send the client away for an hour.
			s.send(annPays("a", "Outage", "yes")).isProblem(429, request.CodeRateLimited).has("Retry-After", "1")
		}
		s.send(annPays("a")).isReplayOf(first)
	})
}

func testLookUpsPastTheLimitAreBounded(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		memory, calls := idempotent.NewMemoryStore(), 0
		counted := storeFunc(func(ctx context.Context, op idempotent.Op, run effect) (idempotent.Result, error) {
			calls++
			return memory.Do(ctx, op, run)
		})
		s := setup{store: counted, outer: []Middleware{f.RateLimit(newLimiter(t, perHour(1)))}}.start(t, f)
		first := s.send(annPays("a")).isFresh(201)
		for _, allowance := range []int{50, 10} {
			calls = 0
			for i := range allowance + 5 {
				wait := "1" // It was not looked up, so it may be a retry.
				if i < allowance {
					wait = map[int]string{50: "3600", 10: "3599"}[allowance]
				}
				s.send(annPays(fmt.Sprint(i))).isProblem(429, request.CodeRateLimited).has("Retry-After", wait)
			}
			if calls != allowance {
				t.Errorf("the store was asked %d times, want %d", calls, allowance)
			}
			time.Sleep(time.Second)
		}
		for range 60 { // A true retry uses a tenth of the allowance that a new key does.
			s.send(annPays("a")).isReplayOf(first)
		}
	})
}

func testLimitersPassOrFailTogether(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		daily := namedLimiter(t, "daily", ratelimit.Window(100, 24*time.Hour))
		s := newSite(t, f, f.RateLimit(daily), f.RateLimit(namedLimiter(t, "burst", ratelimit.Window(2, time.Minute))))
		ann := with(acme, "Account: ann")
		for range 101 {
			s.send(ann.request())
		}
		s.wantNoted(map[string]string{"rate_limiter": "burst"})
		time.Sleep(2 * time.Minute)
		s.want(200, ann)
		annHasLeft(t, daily, 97)

		newSite(t, f, f.RateLimit(daily), f.RateLimit(newLimiter(t, perHour(1)), costing(f, -1))).want(400, ann)
		down := newLimiter(t, perHour(1), ratelimit.WithStore(brokenCounters{}, ratelimit.FailClosed))
		newSite(t, f, f.RateLimit(daily), f.RateLimit(down)).want(503, ann)
		annHasLeft(t, daily, 97)
	})
}

// endAsAsked ends as the header End says: with a status, an error or a panic.
func endAsAsked(_ context.Context, w http.ResponseWriter, r *http.Request) error {
	switch r.Header.Get("End") {
	case "error":
		return errOutage
	case "panic":
		panic("boom")
	case "silence":
		return nil
	}
	status, _ := strconv.Atoi(r.Header.Get("End"))
	return write(w, status, "")
}

func testFailuresAreRefundedByTheOption(t *testing.T, f *Framework) {
	for _, guarded := range []bool{false, true} {
		all, serverErrors, none := namedLimiter(t, "all", perHour(9)), namedLimiter(t, "server", perHour(9)), namedLimiter(t, "none", perHour(9))
		s := newService(t, f)
		chain := []Middleware{
			s.logger(), f.auth(), f.RateLimit(all, web.WithRefundOnFailure()), f.RateLimit(none),
			f.RateLimit(serverErrors, web.WithRefundOnStatus(func(status int) bool { return status >= 500 })),
		}
		if guarded {
			chain = append(chain, f.Idempotent(idempotent.NewMemoryStore()))
		}
		s.serve("/pay", endAsAsked, chain...)
		for end, status := range map[string]int{"201": 201, "silence": 200, "402": 402, "502": 502, "error": 500, "panic": 500} {
			s.send(annPays(end, "End", end)).isFresh(status)
		}
		annHasLeft(t, all, 7)
		annHasLeft(t, serverErrors, 6)
		annHasLeft(t, none, 3)
	}
}

func testAHandlerSettlesRefundsAndResets(t *testing.T, f *Framework) {
	tokens, calls, unused := namedLimiter(t, "tokens", perHour(100)), namedLimiter(t, "calls", perHour(9)), newLimiter(t, perHour(1))
	s := setup{
		outer: []Middleware{f.RateLimit(tokens, costing(f, 40), web.WithRefundOnFailure()), f.RateLimit(calls)},
		handler: func(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
			if web.ResetLimit(ctx, unused) == nil || web.SettleLimit(ctx, unused, 1) == nil {
				t.Error("a limiter that did not charge the request gave no error")
			}
			var err error
			switch web.IdempotencyKey(ctx) {
			case "less":
				err = web.SettleLimit(ctx, tokens, 5)
			case "more":
				err = web.SettleLimit(ctx, tokens, 45)
			case "refund":
				err = web.RefundLimits(ctx)
			case "reset":
				err = web.ResetLimit(ctx, calls)
			}
			if err != nil {
				t.Error(err)
			}
			return write(w, 402, "")
		},
	}.start(t, f)
	for _, step := range []struct {
		key           string
		tokens, calls int64
	}{{"less", 95, 8}, {"more", 50, 7}, {"refund", 50, 7}, {"reset", 50, 9}} {
		s.send(annPays(step.key)).isFresh(402)
		annHasLeft(t, tokens, step.tokens)
		annHasLeft(t, calls, step.calls)
	}
	if web.RefundLimits(t.Context()) == nil {
		t.Error("a refund outside the middleware gave no error")
	}
}

func testALimiterInADryRunRefusesNothing(t *testing.T, f *Framework) {
	s := newSite(t, f, f.RateLimit(newLimiter(t, perHour(1), ratelimit.WithDryRun())))
	s.want(200, with()).has("RateLimit").has("RateLimit-Limit")
	s.wantNoted(map[string]string{"rate_limit_dry_run": ""})
	s.want(200, with()).has("Retry-After")
	s.wantNoted(map[string]string{"rate_limit_dry_run": "api", "rate_limit": ""})

	s = newSite(t, f, f.RateLimit(newLimiter(t, perHour(1), ratelimit.WithDryRun()), costing(f, -1)))
	s.want(200, with())
	s.wantNoted(map[string]string{"rate_limit_dry_run": "api"})
}

func testTheDraftsHeadersListEveryLimiter(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		s := newSite(t, f, f.RateLimit(namedLimiter(t, "hourly", perHour(5))), f.RateLimit(namedLimiter(t, "burst", ratelimit.Smooth(1, 2500*time.Millisecond, 2))))
		const policy = `"hourly";q=5;w=3600, "burst";q=1;w=3`
		s.want(200, with()).has("RateLimit-Policy", policy).has("RateLimit", `"hourly";r=4;t=3600;a=4;w=3600, "burst";r=1;t=3;a=1;w=3`)
		s.want(200, with()).has("RateLimit", `"hourly";r=3;t=3600;a=3;w=3600, "burst";r=0;t=5;a=0;w=5`)
		s.want(429, with()).has("RateLimit-Policy", policy).has("Retry-After", "3").
			has("RateLimit", `"hourly";r=3;t=3600;a=3;w=3600, "burst";r=0;t=3;a=0;w=3`)

		s = newSite(t, f, f.RateLimit(newLimiter(t, ratelimit.Window(10, 100*time.Millisecond)), costing(f, 11)))
		s.want(429, with()).has("RateLimit-Policy", `"api";q=100;w=1`).has("RateLimit")
	})
}
