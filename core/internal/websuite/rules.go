package websuite

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

var rulesCases = cases{
	testRulesDecide,
	testRulesBelieveOnlyTrustedProxies,
	testRulesAskForTheLocation,
	testRulesReadTheCardAndLeaveTheBody,
	testRulesDryRunRefusesNothing,
	testRulesNameTheirRefusals,
	testRulesNeedNoLogger,
	testRulesCanBeConfinedAndTried,
}

func testRulesDecide(t *testing.T, f *Framework) {
	s := newSite(t, f, f.Rules(acmeEngine()))
	for _, c := range []struct {
		visit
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
		w := s.want(c.status, c.visit)
		s.wantNoted(map[string]string{"rules": c.reason, "rule_id": c.rule})
		if sent := fmt.Sprint(w.header, w.body); c.rule != "" && strings.Contains(sent, c.rule) {
			t.Errorf("the response names the rule: %s", sent)
		}
	}

	s = newSite(t, f, f.Rules(acmeEngine(), web.WithDefaultTenant("acme")))
	s.want(200, with())
	s.want(403, with("Account: eve"))
	s.want(200, with("Tenant: other", "Account: eve"))

	s = newSite(t, f, f.Rules(acmeEngine(rules.WithStrictSignals())))
	s.want(403, with(acme))
	s.wantNoted(map[string]string{"rules": "missing_signal"})
}

func testRulesBelieveOnlyTrustedProxies(t *testing.T, f *Framework) {
	const bot = "203.0.113.9:1"
	s := newSite(t, f, f.Rules(acmeEngine()))
	s.want(200, with(acme, xff+"203.0.113.9").from(proxy))
	s.want(403, with(acme, xff+"198.51.100.7").from(bot))

	s = newSite(t, f, f.Rules(acmeEngine(), trustTen))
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
}

func testRulesAskForTheLocation(t *testing.T, f *Framework) {
	locate := f.WithLocation(func(_ *http.Request, client netip.Addr) (string, error) {
		if client.Is6() {
			return "", errors.New("no database")
		}
		return map[string]string{"192.0.2.9": "kp"}[client.String()], nil
	})
	s := newSite(t, f, f.Rules(acmeEngine(), locate, trustTen))
	s.want(200, with(acme))
	s.want(403, with(acme, "X-Forwarded-For: 192.0.2.9").from("10.0.0.1:1"))
	s.want(503, with(acme).from("[2001:db8::1]:1"))
	s.wantNoted(map[string]string{"rules": "no_location", "rules_error": "no database"})
}

func cardInForm(f *Framework) web.RulesOption {
	return f.WithBankCard(func(r *http.Request) (string, error) {
		card := r.FormValue("card")
		if strings.HasSuffix(card, "?") {
			return "", errors.New("bad card " + card)
		}
		return card, nil
	})
}

// paddedTo returns a form of n bytes that ends in the stolen card.
func paddedTo(n int) string {
	const end = "&card=" + stolenCard
	return strings.Repeat("x", n-len(end)) + end
}

func testRulesReadTheCardAndLeaveTheBody(t *testing.T, f *Framework) {
	form := with(acme, asForm)
	s := newSite(t, f, f.Rules(acmeEngine(), cardInForm(f)))
	s.want(200, form)
	s.want(200, form.sending("card=4111111111111111&amount=5"))
	s.wantNoted(map[string]string{"route": "/pay"})
	s.want(403, form.sending("card=4000-0000-0000-0001"))
	s.want(403, form.sending(paddedTo(1<<20)))
	if !f.BuffersRequests { // The server's own limit applies instead.
		s.want(413, form.sending(paddedTo(1<<20+1)))
	}
	w := s.want(400, form.sending("card="+stolenCard+"?"))
	if all := s.logs.String() + w.body; strings.Contains(all, stolenCard) {
		t.Errorf("the card shows: %s", all)
	}
}

func testRulesDryRunRefusesNothing(t *testing.T, f *Framework) {
	s := newSite(t, f, f.Rules(acmeEngine(rules.WithDryRun()), cardInForm(f)))
	for reason, req := range map[string]visit{
		"denied": with(acme, "Account: eve"), "unavailable": with("Tenant: down"), "no_tenant": with(),
		"bad_request": with(acme, asForm).sending("card=1?"),
	} {
		s.want(200, req)
		s.wantNoted(map[string]string{"rules": reason, "rules_dry_run": "would_refuse"})
	}
	if !f.BuffersRequests {
		s.want(200, with(acme, asForm).sending(paddedTo(2<<20)))
		s.wantNoted(map[string]string{"rules": "bad_request", "rules_dry_run": "would_refuse"})
	}
	s.want(200, with(acme))
	s.wantNoted(map[string]string{"rules_dry_run": ""})
}

func testRulesNameTheirRefusals(t *testing.T, f *Framework) {
	s := newSite(t, f, f.Rules(acmeEngine(), cardInForm(f)))
	s.send(with(acme, "Account: eve").request()).isProblem(403, request.CodeDenied)
	s.send(with("Tenant: down").request()).isProblem(503, request.CodeRulesUnavailable)
	s.send(with(acme, asForm).sending("card=1?").request()).isProblem(400, request.CodeRequestUnreadable)
	if !f.BuffersRequests {
		s.send(with(acme, asForm).sending(paddedTo(2<<20)).request()).isProblem(413, request.CodeBodyTooLarge)
	}
}

func testRulesNeedNoLogger(t *testing.T, f *Framework) {
	s := newService(t, f)
	s.logs.captureDefault()
	lost := f.WithLocation(func(*http.Request, netip.Addr) (string, error) { return "", errOutage })
	s.serve("/pay", echoBody, f.auth(), f.Rules(acmeEngine(), lost, plainProblems(f, "own")))
	s.send(with().request()).isFresh(403).says("own denied")
	s.send(with(acme).request()).isFresh(503).says("own rules_unavailable")
	expect(t, s.logs.only(), record{"level": "ERROR"})
	s.logs.hides(secret)
}

func testRulesCanBeConfinedAndTried(t *testing.T, f *Framework) {
	engine := rules.NewEngine(rules.Static{"acme": {
		Allow: rules.Allowlist{Entries: []rules.AllowEntry{{ID: "auditor", Accounts: []string{"carol"}}}},
		Deny: []rules.Rule{
			{ID: "no-refunds", Methods: []string{"POST"}, Routes: []string{"/refund"}},
			{ID: "trial", Accounts: []string{"eve"}, DryRun: true},
		},
	}}, rules.WithLogger(discard))
	s := newService(t, f)
	s.serve("/{name}", respond(200, ""), s.logger(), f.auth(), f.Rules(engine, web.WithDefaultTenant("acme")))
	for line, status := range map[string]int{"POST /refund": 403, "POST /refund?x=1": 403, "POST /%72efund": 403, "GET /refund": 200, "POST /pay": 200} {
		s.send(newRequest(line, "", "Account", "ann")).isFresh(status)
	}
	s.wantNoted(map[string]string{"rules_signals": "account,ip", "rules_tenant": "acme"})
	s.send(newRequest("POST /refund", "", "Account", "carol")).isFresh(200)
	s.wantNoted(map[string]string{"rules": "allowed_account", "rule_id": "auditor"})
	s.send(newRequest("POST /pay", "", "Account", "eve")).isFresh(200)
	s.wantNoted(map[string]string{"rules": "denied", "rule_id": "trial", "rules_dry_run": "rule_would_refuse"})

	s = newSite(t, f, f.Rules(acmeEngine()))
	s.want(503, with("Tenant: down"))
	s.wantNoted(map[string]string{"rules_error": "down"})
}
