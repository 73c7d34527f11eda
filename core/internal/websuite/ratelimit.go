package websuite

import (
	"context"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

var limitCases = cases{
	testRateLimitHeaders,
	testWaitingForRetryAfterIsEnough,
	testRateLimitKeys,
	testRateLimitCost,
	testRateLimitWhileTheStoreFails,
	testAReplayIsCheckedAndSpendsNothing,
}

// wantHeaders takes the limit, what remains, the reset and Retry-After, with slashes between.
func wantHeaders(t *testing.T, got reply, want string) {
	t.Helper()
	h := got.header
	if got := strings.Join([]string{h.Get("RateLimit-Limit"), h.Get("RateLimit-Remaining"), h.Get("RateLimit-Reset"), h.Get("Retry-After")}, "/"); got != want {
		t.Errorf("the headers are %s, want %s", got, want)
	}
}

func testRateLimitHeaders(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		s := newSite(t, f, f.RateLimit(newLimiter(t, perHour(5))), f.RateLimit(newLimiter(t, ratelimit.Window(2, time.Minute))), f.RateLimit(newLimiter(t, perHour(9))))
		wantHeaders(t, s.want(200, with()), "2/1/60/")
		time.Sleep(1500 * time.Millisecond)
		wantHeaders(t, s.want(200, with()), "2/0/59/")
		wantHeaders(t, s.want(429, with()), "2/0/59/59")
		s.wantNoted(map[string]string{"rate_limit": "limited", "rate_limiter": "api"})
	})
}

func testWaitingForRetryAfterIsEnough(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		const period = 2500 * time.Millisecond
		for _, limit := range []ratelimit.Limit{ratelimit.Window(1, period), ratelimit.Lockout(1, period), ratelimit.Smooth(1, period, 1), ratelimit.Smooth(7, period, 1)} {
			s := newSite(t, f, f.RateLimit(newLimiter(t, limit)))
			for range 3 {
				s.want(200, with())
				time.Sleep(100 * time.Millisecond)
				seconds, _ := strconv.Atoi(s.want(429, with()).header.Get("Retry-After"))
				time.Sleep(time.Duration(seconds) * time.Second)
			}
		}
	})
}

func testRateLimitKeys(t *testing.T, f *Framework) {
	const ann, bob = "Account: ann", "Account: bob"
	header := f.WithLimitPerKey(func(r *http.Request) (string, error) { return r.Header.Get("Key"), nil })
	for name, c := range map[string]struct {
		option             web.RateLimitOption
		first, same, other visit
	}{
		"account":             {trustTen, with(acme, ann), with(acme, ann).from("192.0.2.2:1"), with(acme, bob)},
		"account's tenant":    {trustTen, with(acme, ann), with(acme, ann), with("Tenant: other", ann)},
		"no account":          {trustTen, with(), with().from("192.0.2.1:9"), with().from("192.0.2.2:1")},
		"account like an IP":  {trustTen, with(), with(), with("Account: ip:192.0.2.1")},
		"forged header":       {trustTen, with(xff + "1.1.1.1"), with(xff + "2.2.2.2"), with(xff + "3.3.3.3").from("10.0.0.1:1")},
		"forged behind proxy": {trustTen, with(), with(xff + "2.2.2.2, 192.0.2.1").from("10.0.0.1:1"), with().from("10.0.0.1:1")},
		"tenant":              {web.WithLimitPerTenant(), with(acme, ann), with(acme, bob).from("192.0.2.2:1"), with("Tenant: other", ann)},
		"no tenant":           {web.WithLimitPerTenant(), with(ann), with(bob), with(ann).from("192.0.2.2:1")},
		"IPv6":                {web.WithLimitPerIP(), with(ann).from("[2001:db8::1]:1"), with(bob).from("[2001:db8::ffff:2]:1"), with(ann).from("[2001:db8:0:1::1]:1")},
		"own key":             {header, with(ann, "Key: a"), with(bob, "Key: a"), with(ann, "Key: b")},
		"own key is empty":    {header, with(ann), with(bob), with("Key: ip:192.0.2.1")},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, f, f.RateLimit(newLimiter(t, perHour(1)), c.option))
			s.want(200, c.first)
			s.want(429, c.same)
			s.want(200, c.other)
		})
	}
}

func testRateLimitCost(t *testing.T, f *Framework) {
	amount := f.WithCost(func(r *http.Request) (int64, error) { return strconv.ParseInt(r.FormValue("amount"), 10, 64) })
	suspended := ratelimit.WithTenantLimits(func(_ context.Context, tenant string) (ratelimit.Limit, bool) { return perHour(0), tenant == "acme" })
	pay := func(amount string) visit { return with(asForm).sending("amount=" + amount) }
	onFakeClock(t, f, func(t *testing.T) {
		s := newSite(t, f, f.RateLimit(newLimiter(t, perHour(100), suspended), amount))
		wantHeaders(t, s.want(200, pay("70")), "100/30/3600/")
		wantHeaders(t, s.want(429, pay("31")).isProblem(429, request.CodeRateLimited), "100/30/3600/3600")
		wantHeaders(t, s.want(429, pay("101")).isProblem(429, request.CodeExceedsLimit), "100///")
		s.wantNoted(map[string]string{"rate_limit": "never_fits"})
		s.want(400, pay("-70"))
		s.want(400, pay("lots"))
		wantHeaders(t, s.want(200, pay("30")), "100/0/3600/")
		wantHeaders(t, s.want(429, with(acme, asForm).sending("amount=1")), "0///")
	})
}

func testRateLimitWhileTheStoreFails(t *testing.T, f *Framework) {
	for choice, statuses := range map[ratelimit.OnFailure][]int{ratelimit.FailClosed: {503}, ratelimit.FailOpen: {200, 200}, ratelimit.FailLocal: {200, 429}} {
		s := newSite(t, f, f.RateLimit(newLimiter(t, perHour(1), ratelimit.WithStore(brokenCounters{}, choice))))
		for _, status := range statuses {
			s.want(status, with())
			s.wantNoted(map[string]string{"rate_limit_store": "failed"})
		}
	}
}

func testAReplayIsCheckedAndSpendsNothing(t *testing.T, f *Framework) {
	onFakeClock(t, f, func(t *testing.T) {
		once := f.Idempotent(idempotent.NewMemoryStore())
		s := newSite(t, f, f.RateLimit(newLimiter(t, perHour(5))), f.Rules(acmeEngine(), cardInForm(f)), once)
		payment := with(acme, "Account: ann", asForm, "Idempotency-Key: payment-0001").sending("card=4111111111111111")
		wantHeaders(t, s.want(200, payment), "5/4/3600/")
		wantHeaders(t, s.want(403, payment.from("203.0.113.9:1")), "5/3/3600/")
		replay := s.send(payment.request()).isReplayOf(reply{status: 200, body: payment.body})
		wantHeaders(t, replay, "5/3/3600/")
		s.ran(1)
	})
}
