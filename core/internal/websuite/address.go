package websuite

import (
	"context"
	"net/http"
	"net/netip"
	"testing"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

var addressCases = cases{
	testGatesInheritTheLoggersProxies,
	testAnyMiddlewarePassesItsProxiesOn,
	testAGatesOwnProxiesComeFirst,
	testEachWayToNameTheClient,
	testAProxyOnAUnixSocket,
	testAnUntrustedUnixSocketGetsOneWarning,
	testAnUnreadableAddressIsNotTheProxys,
	testAnUnknownClientMightBeAnywhere,
	testANAT64ClientCountsAsItsIPv4Address,
	testANAT64AddressIsNeverTrustedAsIPv4,
}

// guardedSite starts a site whose Logger alone has options, before a limit of one request
// for each address, and acme's rules.
func guardedSite(t *testing.T, f *Framework, opts ...web.LoggerOption) *service {
	s := newService(t, f)
	return s.serve("/pay", echoBody, s.logger(opts...), f.auth(), f.RateLimit(newLimiter(t, perHour(1)), web.WithLimitPerIP()), f.Rules(acmeEngine()))
}

func tellClientIP(ctx context.Context, w http.ResponseWriter, _ *http.Request) error {
	return write(w, 200, web.ClientIP(ctx).String())
}

func testGatesInheritTheLoggersProxies(t *testing.T, f *Framework) {
	s := guardedSite(t, f, trustTen)
	s.want(403, with(acme, xff+"203.0.113.9").from(proxy))
	s.wantNoted(map[string]string{"client_ip": "203.0.113.9", "rule_id": "botnet", "inner_client_ip": ""})
	s.want(200, with(acme, xff+"192.0.2.20").from(proxy))
	s.want(200, with(acme, xff+"192.0.2.21").from(proxy))
	s.want(429, with(acme, xff+"192.0.2.21").from("10.0.0.2:1"))
	s.logs.hasNoWarning()
}

func testAnyMiddlewarePassesItsProxiesOn(t *testing.T, f *Framework) {
	for name, first := range map[string]Middleware{
		"Logger":                         f.Logger(discard, trustTen),
		"RateLimit":                      f.RateLimit(newLimiter(t, perHour(9)), trustTen),
		"Rules":                          f.Rules(rules.NewEngine(rules.Static{}), web.WithDefaultTenant("any"), trustTen),
		"Idempotent":                     f.Idempotent(idempotent.NewMemoryStore(), trustTen),
		"Idempotent, for another method": f.Idempotent(idempotent.NewMemoryStore(), web.WithIdempotentMethods("PUT"), trustTen),
	} {
		t.Run(name, func(t *testing.T) {
			s := newService(t, f).serve("/pay", tellClientIP, first, f.auth(), f.Rules(acmeEngine()))
			s.send(with(acme, xff+"192.0.2.20", "Idempotency-Key: 1").from(proxy).request()).says("192.0.2.20")
			s.send(with(acme, xff+"203.0.113.9", "Idempotency-Key: 2").from(proxy).request()).isFresh(403)
		})
	}
}

func testAGatesOwnProxiesComeFirst(t *testing.T, f *Framework) {
	s := newService(t, f)
	s.serve("/pay", tellClientIP, s.logger(trustTen), f.auth(), f.Rules(acmeEngine(), web.WithTrustedProxies()))
	s.send(with(acme, xff+"203.0.113.9").from(proxy).request()).says("10.0.0.1")
	s.wantNoted(map[string]string{"client_ip": "203.0.113.9", "inner_client_ip": "10.0.0.1", "route": "/pay", "rules": "no_match"})
}

func testEachWayToNameTheClient(t *testing.T, f *Framework) {
	all := with(xff+"192.0.2.11, 192.0.2.12:4711", xff+"10.0.0.2", "X-Real-Ip: 192.0.2.13", `Forwarded: for="[2001:db8::14]:4711";proto=https, for=10.0.0.2`)
	for want, opts := range map[string][]web.LoggerOption{
		"10.0.0.1":     nil,
		"192.0.2.12":   {trustTen},
		"192.0.2.11":   {web.WithProxyHops(3)},
		"192.0.2.13":   {trustTen, web.WithClientIPHeader("x-real-ip")},
		"2001:db8::14": {web.WithTrustedProxies(netip.MustParsePrefix("::ffff:10.0.0.0/104")), web.WithClientIPHeader("Forwarded")},
	} {
		s := logged(t, f, "/pay", tellClientIP, opts...)
		s.send(all.from(proxy).request()).says(want)
		s.wantNoted(map[string]string{"client_ip": want})
		s.send(with().from(proxy).request()).says("10.0.0.1")
	}
	logged(t, f, "/pay", tellClientIP, trustTen).send(all.from("192.0.2.1:1").request()).says("192.0.2.1")
}

func testAProxyOnAUnixSocket(t *testing.T, f *Framework) {
	s := guardedSite(t, f, web.WithTrustedUnixSocket())
	s.want(403, with(acme, xff+"203.0.113.9").from("@"))
	s.want(200, with(acme, xff+"192.0.2.20").from("@"))
	s.want(200, with(acme, xff+"192.0.2.21").from("@"))
	s.want(200, with(acme, xff+"203.0.113.9").from("192.0.2.22:1"))
	s.logs.hasNoWarning()
}

func testAnUntrustedUnixSocketGetsOneWarning(t *testing.T, f *Framework) {
	s := newService(t, f)
	s.serve("/pay", echoBody, s.logger(trustTen), f.auth(), f.RateLimit(newLimiter(t, perHour(9))), f.Rules(acmeEngine(), trustTen))
	s.want(200, with(acme).from("@"))
	s.logs.hasNoWarning()
	for range 3 {
		s.want(200, with(acme, xff+"203.0.113.9").from("@"))
	}
	s.logs.hasOneWarning("WithTrustedUnixSocket")
}

func testAnUnreadableAddressIsNotTheProxys(t *testing.T, f *Framework) {
	office := rules.Allowlist{IPs: []string{"10.0.0.0/8"}}
	engine := rules.NewEngine(rules.Static{
		"acme":  {Allow: office, Deny: []rules.Rule{{ID: "fraud", Accounts: []string{"eve"}}}},
		"by-ip": {Allow: office, Deny: []rules.Rule{{ID: "botnet", IPs: []string{"203.0.113.0/24"}}}},
	})
	s := newService(t, f)
	s.serve("/pay", echoBody, s.logger(trustTen), f.auth(), f.Rules(engine))
	s.want(200, with(acme, "Account: eve").from(proxy))
	for _, forwarded := range []string{"unknown", "unknown, 10.0.0.2", "192.0.2.20, _hidden", "192.0.2.256", ","} {
		s.want(403, with(acme, "Account: eve", xff+forwarded).from(proxy))
		s.wantNoted(map[string]string{"client_ip": "unknown", "rule_id": "fraud"})
		s.want(200, with(acme, "Account: ann", xff+forwarded).from(proxy))
		s.want(403, with("Tenant: by-ip", xff+forwarded).from(proxy))
	}

	s = newSite(t, f, f.RateLimit(newLimiter(t, perHour(1)), trustTen))
	s.want(200, with(xff+"unknown").from(proxy))
	s.want(429, with(xff+"other").from(proxy))
	s.want(200, with().from(proxy))
}

func testAnUnknownClientMightBeAnywhere(t *testing.T, f *Framework) {
	engine := rules.NewEngine(rules.Static{"acme": {Deny: []rules.Rule{{ID: "sanctions", Locations: []string{"KP"}}}}})
	nowhere := f.WithLocation(func(*http.Request, netip.Addr) (string, error) { return "", nil })
	s := newSite(t, f, f.Rules(engine, nowhere, trustTen))
	s.want(200, with(acme, xff+"192.0.2.20").from(proxy))
	s.want(403, with(acme, xff+"unknown").from(proxy))
}

func testANAT64ClientCountsAsItsIPv4Address(t *testing.T, f *Framework) {
	s := guardedSite(t, f)
	s.want(200, with(acme).from("[64:ff9b::198.51.100.20]:1"))
	s.want(200, with(acme).from("[64:ff9b::198.51.100.21]:1"))
	s.want(429, with(acme).from("198.51.100.21:1"))
	s.want(403, with(acme).from("[64:ff9b::203.0.113.9]:1"))
}

func testANAT64AddressIsNeverTrustedAsIPv4(t *testing.T, f *Framework) {
	s := guardedSite(t, f, web.WithTrustedProxies(netip.MustParsePrefix("203.0.113.0/24")))
	s.want(403, with(acme, xff+"198.51.100.7").from("[64:ff9b::203.0.113.9]:1"))

	engine := rules.NewEngine(rules.Static{"acme": {Allow: rules.Allowlist{IPs: []string{"10.0.0.0/8"}}, Deny: []rules.Rule{{Accounts: []string{"eve"}}}}})
	newSite(t, f, f.Rules(engine)).want(403, with(acme, "Account: eve").from("[64:ff9b::10.0.0.1]:1"))
}
