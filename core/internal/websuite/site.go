package websuite

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

const (
	acme       = "Tenant: acme"
	xff        = "X-Forwarded-For: "
	asForm     = "Content-Type: " + formType
	proxy      = "10.0.0.1:4000"
	stolenCard = "4000000000000001" // It fails the Luhn check, so no redactor would hide it.
)

var (
	discard  = slog.New(slog.DiscardHandler)
	trustTen = web.WithTrustedProxies(netip.MustParsePrefix("10.0.0.0/8"))
)

// newSite starts a handler that echoes the body, behind Logger, authentication and gates.
func newSite(t *testing.T, f *Framework, gates ...Middleware) *service {
	s := newService(t, f)
	return s.serve("/pay", echoBody, append([]Middleware{s.logger(), f.auth()}, gates...)...)
}

// visit is a POST to /pay that can be sent many times. Its headers are written as
// "Name: value".
type visit struct {
	peer, body string
	headers    []string
}

func with(headers ...string) visit { return visit{headers: headers} }

func (v visit) from(peer string) visit {
	v.peer = peer
	return v
}

func (v visit) sending(body string) visit {
	v.body = body
	return v
}

func (v visit) request() *http.Request {
	r := newRequest("POST /pay", v.body)
	if v.peer != "" {
		r.RemoteAddr = v.peer
	}
	for _, line := range v.headers {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r
}

// want sends v, and checks the status, that only a 200 reached the handler, that the
// handler could read the whole body, and that any other answer is a problem document.
func (s *service) want(status int, v visit) reply {
	s.t.Helper()
	before := s.runs.Load()
	got := s.send(v.request())
	handled := s.runs.Load() > before
	switch {
	case got.status != status || handled != (status == http.StatusOK):
		s.t.Errorf("%q from %q: got %d, handled %t; want %d", v.headers, v.peer, got.status, handled, status)
	case handled:
		got.says(v.body)
	default:
		got.isProblem(status, got.problem().Code)
	}
	return got
}

// wantNoted checks fields of the last access record. "" means that a field is absent.
func (s *service) wantNoted(fields map[string]string) {
	s.t.Helper()
	last := s.logs.last()
	for key, want := range fields {
		if got, _ := last[key].(string); got != want {
			s.t.Errorf("the access record has %s=%q, want %q", key, got, want)
		}
	}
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

func perHour(n int64) ratelimit.Limit { return ratelimit.Window(n, time.Hour) }

func newLimiter(t *testing.T, limit ratelimit.Limit, opts ...ratelimit.Option) *ratelimit.Limiter {
	t.Helper()
	l, err := ratelimit.New("api", limit, append(opts, ratelimit.WithLogger(discard), ratelimit.WithTimeout(time.Minute))...)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// brokenCounters is a store of counters that is down.
type brokenCounters struct{ ratelimit.Store }

func (brokenCounters) Take(context.Context, string, ratelimit.Limit, int64) (ratelimit.Usage, error) {
	return ratelimit.Usage{}, errOutage
}
