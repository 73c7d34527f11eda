package gate

import (
	"cmp"
	"context"
	"net/netip"
	"strings"

	"github.com/belay/belay/core/internal/ledger"
	"github.com/belay/belay/core/internal/nat64"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
)

// RulesOptions are the settings of [Rules] that are the same for every transport.
type RulesOptions struct {
	Engine *rules.Engine
	// DefaultTenant is for a request that has none. If it is "", such a request is refused.
	DefaultTenant string
}

// Endpoint is what a request asks for. Its fields are those of [rules.Request].
type Endpoint struct{ Method, Path, OriginalPath string }

// Rules checks requests by their tenant's rules.
type Rules[R any] struct {
	RulesOptions
	// Location and BankCard can be nil.
	Location func(R, netip.Addr) (string, error)
	BankCard func(R) (string, *request.Refusal)
}

// The details are the same whatever the rule, so that a client learns nothing of it.
var (
	errDenied           = &request.Refusal{Status: 403, Code: request.CodeDenied, Detail: "The request is not allowed."}
	errRulesUnavailable = &request.Refusal{Status: 503, Code: request.CodeRulesUnavailable, Detail: "The request could not be checked. Try again later."}
)

// Check returns nil if r may go on.
func (g *Rules[R]) Check(ctx context.Context, scope *request.Scope, r R, endpoint Endpoint) *request.Refusal {
	reason, refusal := g.decide(ctx, scope, r, endpoint)
	if refusal == errRulesUnavailable {
		scope.Alert("rules", reason) // Without a record, the engine's own log has the outage.
	} else {
		scope.Note("rules", reason)
	}
	if refusal != nil && g.Engine.DryRun() {
		scope.Note("rules_dry_run", "would_refuse")
		return nil
	}
	if refusal != nil {
		ledger.Of(ctx).Intercept()
	}
	return refusal
}

func (g *Rules[R]) decide(ctx context.Context, scope *request.Scope, r R, endpoint Endpoint) (reason string, refusal *request.Refusal) {
	who, _ := scope.Caller()
	client := scope.Client()
	signals := rules.Request{
		Tenant:       cmp.Or(who.Tenant, g.DefaultTenant),
		Account:      who.Account,
		Nickname:     who.Nickname,
		IP:           client.IP,
		Method:       endpoint.Method,
		Path:         endpoint.Path,
		OriginalPath: endpoint.OriginalPath,
	}
	if signals.Tenant == "" {
		return "no_tenant", errDenied
	}
	if client.Unknown {
		signals.Unknown = rules.SignalIP
	}
	if g.Location != nil {
		location, err := g.Location(r, nat64.Unwrap(client.IP))
		switch {
		case client.Unknown && (location == "" || err != nil):
			signals.Unknown |= rules.SignalLocation
		case err != nil:
			reportCause(ctx, scope, "rules_error", err)
			return "no_location", errRulesUnavailable
		default:
			signals.Location = location
		}
	}
	if g.BankCard != nil {
		signals.BankCard, refusal = g.BankCard(r)
		if refusal != nil {
			reportCause(ctx, scope, "rules_error", refusal.Cause)
			return "bad_request", refusal
		}
	}

	d := g.Engine.Check(ctx, signals)
	noteSignals(scope, &signals, who)
	if d.Err != nil {
		scope.Note("rules_error", d.Err.Error())
	}
	if d.RuleID != "" {
		scope.Note("rule_id", d.RuleID)
	}
	if d.Stale {
		scope.Note("rules_policy", "stale")
	}
	switch {
	case d.Allowed && !d.DryRun:
	case d.DryRun && !g.Engine.DryRun():
		scope.Note("rules_dry_run", "rule_would_refuse")
	case d.Reason == rules.ReasonUnavailable:
		refusal = errRulesUnavailable
	default:
		refusal = errDenied
	}
	return d.Reason.String(), refusal
}

// noteSignals adds to the access record what `belay rules replay` needs in order to decide
// the request again. It says whether there was a card, and nothing of its number.
func noteSignals(scope *request.Scope, r *rules.Request, who request.Caller) {
	if scope.ID() == "" {
		return
	}
	var present rules.Signals
	for i, has := range [...]bool{r.Account != "", r.Nickname != "", r.IP.IsValid(), r.Location != "", r.BankCard != ""} {
		if has {
			present |= signalNames[i].signal
		}
	}
	list := signalLists[present]
	if r.Unknown != 0 {
		list = listSignals(present, r.Unknown)
	}
	scope.Note("rules_signals", list)
	if r.Location != "" {
		scope.Note("rules_location", r.Location)
	}
	if who.Tenant == "" {
		scope.Note("rules_tenant", r.Tenant)
	}
}

var signalNames = [...]struct {
	signal rules.Signals
	name   string
}{
	{rules.SignalAccount, "account"},
	{rules.SignalNickname, "nickname"},
	{rules.SignalIP, "ip"},
	{rules.SignalLocation, "location"},
	{rules.SignalBankCard, "bank_card"},
}

// signalLists has the list for each set of signals, so that a request need not make its own.
var signalLists = func() (lists [1 << len(signalNames)]string) {
	for present := range lists {
		lists[present] = listSignals(rules.Signals(present), 0)
	}
	return lists
}()

// listSignals names the signals, with a question mark after one that is unknown.
func listSignals(present, unknown rules.Signals) string {
	var names []string
	for _, s := range signalNames {
		if unknown&s.signal != 0 {
			names = append(names, s.name+"?")
		} else if present&s.signal != 0 {
			names = append(names, s.name)
		}
	}
	return cmp.Or(strings.Join(names, ","), "none")
}
