package rulestests

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/echomw"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/nethttpmw"
)

func limited(l *ratelimit.Limiter, opts ...web.RateLimitOption) frameworks.Middleware {
	return frameworks.Middleware{HTTP: nethttpmw.RateLimit(l, opts...), Gin: ginmw.RateLimit(l, opts...), Echo: echomw.RateLimit(l, opts...)}
}

func perHour(n int64) ratelimit.Limit { return ratelimit.Window(n, time.Hour) }

func newLimiter(t *testing.T, limit ratelimit.Limit, opts ...ratelimit.Option) *ratelimit.Limiter {
	t.Helper()
	l, err := ratelimit.New("api", limit, append(opts, ratelimit.WithLogger(discard), ratelimit.WithTimeout(time.Minute))...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// wantHeaders takes the limit, what remains, the reset and Retry-After, with slashes between.
func wantHeaders(t *testing.T, w *httptest.ResponseRecorder, want string) {
	t.Helper()
	h := w.Header()
	if got := strings.Join([]string{h.Get("RateLimit-Limit"), h.Get("RateLimit-Remaining"), h.Get("RateLimit-Reset"), h.Get("Retry-After")}, "/"); got != want {
		t.Errorf("the headers are %s, want %s", got, want)
	}
}

// eachOnFakeTime runs a test on each framework, with a clock that only Sleep moves.
func eachOnFakeTime(t *testing.T, test func(*testing.T, frameworks.Framework)) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) { synctest.Test(t, func(t *testing.T) { test(t, f) }) })
}

func TestRateLimitHeaders(t *testing.T) {
	eachOnFakeTime(t, func(t *testing.T, f frameworks.Framework) {
		s := newSite(t, f, limited(newLimiter(t, perHour(5))), limited(newLimiter(t, ratelimit.Window(2, time.Minute))), limited(newLimiter(t, perHour(9))))
		wantHeaders(t, s.want(200, with()), "2/1/60/")
		time.Sleep(1500 * time.Millisecond)
		wantHeaders(t, s.want(200, with()), "2/0/59/")
		wantHeaders(t, s.want(429, with()), "2/0/59/59")
		s.wantNoted(map[string]string{"rate_limit": "limited", "rate_limiter": "api"})
	})
}

func TestWaitingForRetryAfterIsEnough(t *testing.T) {
	eachOnFakeTime(t, func(t *testing.T, f frameworks.Framework) {
		const period = 2500 * time.Millisecond
		for _, limit := range []ratelimit.Limit{ratelimit.Window(1, period), ratelimit.Lockout(1, period), ratelimit.Smooth(1, period, 1), ratelimit.Smooth(7, period, 1)} {
			s := newSite(t, f, limited(newLimiter(t, limit)))
			for range 3 {
				s.want(200, with())
				time.Sleep(100 * time.Millisecond)
				seconds, _ := strconv.Atoi(s.want(429, with()).Header().Get("Retry-After"))
				time.Sleep(time.Duration(seconds) * time.Second)
			}
		}
	})
}

func TestRateLimitKeys(t *testing.T) {
	const ann, bob, xff = "Account: ann", "Account: bob", "X-Forwarded-For: "
	header := web.WithLimitPerKey(func(r *http.Request) (string, error) { return r.Header.Get("Key"), nil })
	for name, c := range map[string]struct {
		option             web.RateLimitOption
		first, same, other request
	}{
		"account":             {proxies, with(acme, ann), with(acme, ann).from("192.0.2.2:1"), with(acme, bob)},
		"account's tenant":    {proxies, with(acme, ann), with(acme, ann), with("Tenant: other", ann)},
		"no account":          {proxies, with(), with().from("192.0.2.1:9"), with().from("192.0.2.2:1")},
		"account like an IP":  {proxies, with(), with(), with("Account: ip:192.0.2.1")},
		"forged header":       {proxies, with(xff + "1.1.1.1"), with(xff + "2.2.2.2"), with(xff + "3.3.3.3").from("10.0.0.1:1")},
		"forged behind proxy": {proxies, with(), with(xff + "2.2.2.2, 192.0.2.1").from("10.0.0.1:1"), with().from("10.0.0.1:1")},
		"tenant":              {web.WithLimitPerTenant(), with(acme, ann), with(acme, bob).from("192.0.2.2:1"), with("Tenant: other", ann)},
		"no tenant":           {web.WithLimitPerTenant(), with(ann), with(bob), with(ann).from("192.0.2.2:1")},
		"IPv6":                {web.WithLimitPerIP(), with(ann).from("[2001:db8::1]:1"), with(bob).from("[2001:db8::ffff:2]:1"), with(ann).from("[2001:db8:0:1::1]:1")},
		"own key":             {header, with(ann, "Key: a"), with(bob, "Key: a"), with(ann, "Key: b")},
		"own key is empty":    {header, with(ann), with(bob), with("Key: ip:192.0.2.1")},
	} {
		t.Run(name, func(t *testing.T) {
			frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
				s := newSite(t, f, limited(newLimiter(t, perHour(1)), c.option))
				s.want(200, c.first)
				s.want(429, c.same)
				s.want(200, c.other)
			})
		})
	}
}

func TestRateLimitCost(t *testing.T) {
	amount := web.WithCost(func(r *http.Request) (int64, error) { return strconv.ParseInt(r.FormValue("amount"), 10, 64) })
	suspended := ratelimit.WithTenantLimits(func(_ context.Context, tenant string) (ratelimit.Limit, bool) { return perHour(0), tenant == "acme" })
	pay := func(amount string) request { return with(formType).sending("amount=" + amount) }
	eachOnFakeTime(t, func(t *testing.T, f frameworks.Framework) {
		s := newSite(t, f, limited(newLimiter(t, perHour(100), suspended), amount))
		wantHeaders(t, s.want(200, pay("70")), "100/30/3600/")
		wantHeaders(t, s.want(429, pay("31")), "100/30/3600/3600")
		wantHeaders(t, s.want(429, pay("101")), "100///")
		s.wantNoted(map[string]string{"rate_limit": "never_fits"})
		s.want(400, pay("-70"))
		s.want(400, pay("lots"))
		wantHeaders(t, s.want(200, pay("30")), "100/0/3600/")
		wantHeaders(t, s.want(429, with(acme, formType).sending("amount=1")), "0///")
	})
}

type brokenCounters struct{ ratelimit.Store }

func (brokenCounters) Take(context.Context, string, ratelimit.Limit, int64) (ratelimit.Usage, error) {
	return ratelimit.Usage{}, errors.New("down")
}

func TestRateLimitWhileTheStoreFails(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for choice, statuses := range map[ratelimit.OnFailure][]int{ratelimit.FailClosed: {503}, ratelimit.FailOpen: {200, 200}, ratelimit.FailLocal: {200, 429}} {
			s := newSite(t, f, limited(newLimiter(t, perHour(1), ratelimit.WithStore(brokenCounters{}, choice))))
			for _, status := range statuses {
				s.want(status, with())
				s.wantNoted(map[string]string{"rate_limit_store": "failed"})
			}
		}
	})
}

func TestAReplayIsCountedAndChecked(t *testing.T) {
	eachOnFakeTime(t, func(t *testing.T, f frameworks.Framework) {
		keys := idempotent.NewMemoryStore()
		once := frameworks.Middleware{HTTP: nethttpmw.Idempotent(keys), Gin: ginmw.Idempotent(keys), Echo: echomw.Idempotent(keys)}
		s := newSite(t, f, limited(newLimiter(t, perHour(5))), checked(acmeEngine(), cardInForm), once)
		payment := with(acme, "Account: ann", formType, "Idempotency-Key: payment-0001").sending("card=4111111111111111")
		wantHeaders(t, s.want(200, payment), "5/4/3600/")
		wantHeaders(t, s.want(403, payment.from("203.0.113.9:1")), "5/3/3600/")
		replay := s.send(payment)
		if wantHeaders(t, replay, "5/2/3600/"); s.handled || replay.Body.String() != payment.body {
			t.Errorf("not a replay: %d %s", replay.Code, replay.Body)
		}
	})
}
