package web

import (
	"net/http"
	"net/netip"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
)

// RulesOption configures the Rules middleware. A bad one panics when the middleware
// is made, and not on a request.
type RulesOption interface{ applyRules(*rulesConfig) }

func (o Option) applyRules(c *rulesConfig) { o.apply(&c.front) }

type rulesOption func(*rulesConfig)

func (o rulesOption) applyRules(c *rulesConfig) { o(c) }

type rulesConfig struct {
	gate.Rules[*http.Request]
	front httpfront.Front
}

// WithDefaultTenant checks a request that has no tenant by this tenant's rules.
// Without it, such a request is refused with 403.
func WithDefaultTenant(tenant string) RulesOption {
	return rulesOption(func(c *rulesConfig) {
		checkOption(tenant != "" && len(tenant) <= rules.MaxTenantLen, "WithDefaultTenant", "the name is not 1 to %d bytes", rules.MaxTenantLen)
		c.DefaultTenant = tenant
	})
}

// WithLocation asks locate where a request is from; contrib/geoip has such a
// function. It returns "" if it does not know. An error refuses with 503.
func WithLocation(locate func(r *http.Request, client netip.Addr) (string, error)) RulesOption {
	return rulesOption(func(c *rulesConfig) {
		checkOption(locate != nil, "WithLocation", "the function is nil")
		c.Location = locate
	})
}

// WithBankCard asks card for a request's card number, or "" if it has none. An error
// refuses with 400, and is neither sent nor logged, since it may quote the number.
//
// The function can read up to 1 MiB of the body, and the handler still gets all of
// it. To read more refuses with 413. If earlier middleware has consumed the body, to
// read it refuses with 500.
func WithBankCard(card func(*http.Request) (string, error)) RulesOption {
	return rulesOption(func(c *rulesConfig) {
		checkOption(card != nil, "WithBankCard", "the function is nil")
		c.BankCard = httpfront.Peek(&c.front, card)
	})
}

// RuleGate is the Rules middleware. It is for writing a framework's adapter.
type RuleGate struct{ config rulesConfig }

// NewRuleGate returns the middleware that checks requests with e.
func NewRuleGate(e *rules.Engine, opts ...RulesOption) *RuleGate {
	checkOption(e != nil, "Rules", "the engine is nil")
	g := new(RuleGate)
	g.config.Engine = e
	for _, opt := range opts {
		opt.applyRules(&g.config)
	}
	checkProxies(&g.config.front)
	return g
}

// Serve calls next if r may go on, and reports whether it did. If not, it has written the
// response. next gets the request to pass on, which can be a copy of r.
func (g *RuleGate) Serve(w http.ResponseWriter, r *http.Request, next func(*http.Request)) bool {
	return g.config.front.Serve(w, r, g.check, next)
}

// Admit reports whether r may go on. If not, it has written the response. It cannot pass
// its options on to the middleware inside it, as [RuleGate.Serve] does.
func (g *RuleGate) Admit(w http.ResponseWriter, r *http.Request) bool {
	return g.config.front.Admit(w, r, g.check)
}

func (g *RuleGate) check(_ http.ResponseWriter, r *http.Request, scope *request.Scope) *request.Refusal {
	return g.config.Check(r.Context(), scope, r, httpfront.EndpointOf(r))
}
