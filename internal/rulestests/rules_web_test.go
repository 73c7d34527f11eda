package rulestests

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/echomw"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/nethttpmw"
)

const (
	acme       = "Tenant: acme"
	stolenCard = "4000000000000001" // It fails the Luhn check, so no redactor would hide it.
)

var (
	discard = slog.New(slog.DiscardHandler)
	proxies = web.WithTrustedProxies(netip.MustParsePrefix("10.0.0.0/8"))
)

func checked(e *rules.Engine, opts ...web.RulesOption) frameworks.Middleware {
	return frameworks.Middleware{HTTP: nethttpmw.Rules(e, opts...), Gin: ginmw.Rules(e, opts...), Echo: echomw.Rules(e, opts...)}
}

func acmeEngine(opts ...rules.Option) *rules.Engine {
	return rules.NewEngine(rules.StoreFunc(func(_ context.Context, tenant string) (rules.RuleSet, error) {
		switch tenant {
		case "down":
			return rules.RuleSet{}, errors.New("down")
		case "acme":
			return rules.RuleSet{
				Allow: rules.Allowlist{IPs: []string{"198.51.100.7"}},
				Deny: []rules.Rule{
					{ID: "fraud", Accounts: []string{"eve"}},
					{ID: "spam", Nicknames: []string{"mallory"}},
					{ID: "botnet", IPs: []string{"203.0.113.0/24", "2001:db8:bad::/48"}},
					{ID: "sanctions", Locations: []string{"KP"}},
					{ID: "stolen", BankCards: []string{stolenCard}},
				},
			}, nil
		}
		return rules.RuleSet{}, nil
	}), append(opts, rules.WithLogger(discard))...)
}

func TestRulesDecide(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := newSite(t, f, checked(acmeEngine()))
		for _, c := range []struct {
			request
			status       int
			reason, rule string
		}{
			{with(acme, "Account: ann"), 200, "no_match", ""},
			{with(acme, "Account: eve"), 403, "denied", "fraud"},
			{with(acme, "Nickname: MALLORY"), 403, "denied", "spam"},
			{with(acme, "Account: eve").from("198.51.100.7:1"), 200, "allowed_ip", ""},
			{with("Tenant: other", "Account: eve"), 200, "no_match", ""},
			{with("Tenant: down"), 503, "unavailable", ""},
			{with("Tenant: " + strings.Repeat("x", 256)), 403, "bad_tenant", ""},
			{with("Account: ann"), 403, "no_tenant", ""},
			{with(), 403, "no_tenant", ""},
		} {
			w := s.want(c.status, c.request)
			s.wantNoted(map[string]string{"rules": c.reason, "rule_id": c.rule})
			if sent := fmt.Sprint(w.Header(), w.Body); c.rule != "" && strings.Contains(sent, c.rule) {
				t.Errorf("the response names the rule: %s", sent)
			}
		}

		s = newSite(t, f, checked(acmeEngine(), web.WithDefaultTenant("acme")))
		s.want(200, with())
		s.want(403, with("Account: eve"))
		s.want(200, with("Tenant: other", "Account: eve"))

		s = newSite(t, f, checked(acmeEngine(rules.WithStrictSignals())))
		s.want(403, with(acme))
		s.wantNoted(map[string]string{"rules": "missing_signal"})
	})
}

func TestRulesBelieveOnlyTrustedProxies(t *testing.T) {
	const xff, proxy, bot = "X-Forwarded-For: ", "10.0.0.1:1", "203.0.113.9:1"
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := newSite(t, f, checked(acmeEngine()))
		s.want(200, with(acme, xff+"203.0.113.9").from(proxy))
		s.want(403, with(acme, xff+"198.51.100.7").from(bot))

		s = newSite(t, f, checked(acmeEngine(), proxies))
		s.want(403, with(acme, xff+"198.51.100.7", "X-Real-Ip: 198.51.100.7", "Forwarded: for=198.51.100.7").from(bot))
		s.want(200, with(acme, xff+"203.0.113.9, 192.0.2.1").from(proxy))
		for _, lines := range [][]string{
			{"203.0.113.9"},
			{"198.51.100.7, 203.0.113.9"},
			{"198.51.100.7", "203.0.113.9"},
			{"198.51.100.7, 203.0.113.9", "10.0.0.2, 10.0.0.3"},
			{"junk, 10.0.0.5, 203.0.113.9:4711"},
			{"::ffff:203.0.113.9"},
			{"198.51.100.7,[2001:db8:bad::1]:4711"},
		} {
			req := with(acme).from(proxy)
			for _, line := range lines {
				req.headers = append(req.headers, xff+line)
			}
			s.want(403, req)
			s.wantNoted(map[string]string{"rule_id": "botnet"})
		}
	})
}

func TestRulesAskForTheLocation(t *testing.T) {
	locate := web.WithLocation(func(_ *http.Request, client netip.Addr) (string, error) {
		if client.Is6() {
			return "", errors.New("no database")
		}
		return map[string]string{"192.0.2.9": "kp"}[client.String()], nil
	})
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := newSite(t, f, checked(acmeEngine(), locate, proxies))
		s.want(200, with(acme))
		s.want(403, with(acme, "X-Forwarded-For: 192.0.2.9").from("10.0.0.1:1"))
		s.want(503, with(acme).from("[2001:db8::1]:1"))
		s.wantNoted(map[string]string{"rules": "no_location", "rules_error": "no database"})
	})
}

const formType = "Content-Type: application/x-www-form-urlencoded"

var cardInForm = web.WithBankCard(func(r *http.Request) (string, error) {
	card := r.FormValue("card")
	if strings.HasSuffix(card, "?") {
		return "", errors.New("bad card " + card)
	}
	return card, nil
})

// paddedTo returns a form of n bytes that ends in the stolen card.
func paddedTo(n int) string {
	const end = "&card=" + stolenCard
	return strings.Repeat("x", n-len(end)) + end
}

func TestRulesReadTheCardAndLeaveTheBody(t *testing.T) {
	form := with(acme, formType)
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := newSite(t, f, checked(acmeEngine(), cardInForm))
		s.want(200, form)
		s.want(200, form.sending("card=4111111111111111&amount=5"))
		s.wantNoted(map[string]string{"route": "/pay"})
		s.want(403, form.sending("card=4000-0000-0000-0001"))
		s.want(403, form.sending(paddedTo(1<<20)))
		s.want(413, form.sending(paddedTo(1<<20+1)))
		w := s.want(400, form.sending("card="+stolenCard+"?"))
		if all := s.logs.String() + w.Body.String(); strings.Contains(all, stolenCard) {
			t.Errorf("the card shows: %s", all)
		}
	})
}

func TestRulesDryRunRefusesNothing(t *testing.T) {
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		s := newSite(t, f, checked(acmeEngine(rules.WithDryRun()), cardInForm))
		for reason, req := range map[string]request{
			"denied": with(acme, "Account: eve"), "unavailable": with("Tenant: down"), "no_tenant": with(),
			"bad_request": with(acme, formType).sending(paddedTo(2 << 20)),
		} {
			s.want(200, req)
			s.wantNoted(map[string]string{"rules": reason, "rules_dry_run": "would_refuse"})
		}
		s.want(200, with(acme))
		s.wantNoted(map[string]string{"rules_dry_run": ""})
	})
}

func TestRulesUseTheRendererAndNeedNoLogger(t *testing.T) {
	teapot := web.WithProblemRenderer(func(w http.ResponseWriter, _ *http.Request, p web.Problem) { w.WriteHeader(p.Status + 15) })
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		w := httptest.NewRecorder()
		f.Serve("/", nil, checked(acmeEngine(), teapot)).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		if w.Code != http.StatusTeapot {
			t.Errorf("got %d", w.Code)
		}
	})
}

func TestBadOptionsPanicAtConstruction(t *testing.T) {
	e, l := acmeEngine(), newLimiter(t, perHour(1))
	for want, construct := range map[string]func(){
		"engine is nil":     func() { checked(nil) },
		"WithDefaultTenant": func() { checked(e, web.WithDefaultTenant("")) },
		"WithLocation":      func() { checked(e, web.WithLocation(nil)) },
		"WithBankCard":      func() { checked(e, web.WithBankCard(nil)) },
		"limiter is nil":    func() { limited(nil) },
		"WithCost":          func() { limited(l, web.WithCost(nil)) },
		"WithLimitPerKey":   func() { limited(l, web.WithLimitPerKey(nil)) },
		"an earlier option": func() { limited(l, web.WithLimitPerIP(), web.WithLimitPerTenant()) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
					t.Errorf("got %s, want a panic with %q", got, want)
				}
			}()
			construct()
		}()
	}
}
