package gate

import (
	"cmp"
	"context"
	"net/netip"

	"github.com/belay/belay/core/internal/nat64"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
)

// Rules checks requests by their tenant's rules.
type Rules[R any] struct {
	Engine *rules.Engine
	// DefaultTenant is for a request that has none. If it is "", such a request is refused.
	DefaultTenant string
	// Location and BankCard can be nil.
	Location func(R, netip.Addr) (string, error)
	BankCard func(R) (string, *request.Refusal)
}

// The details are the same whatever the rule, so that a client learns nothing of it.
var (
	denied           = &request.Refusal{Status: 403, Code: request.CodeDenied, Detail: "The request is not allowed."}
	rulesUnavailable = &request.Refusal{Status: 503, Code: request.CodeRulesUnavailable, Detail: "The request could not be checked. Try again later."}
)

// Check returns nil if r may go on.
func (g *Rules[R]) Check(ctx context.Context, scope *request.Scope, r R) *request.Refusal {
	reason, refusal := g.decide(ctx, scope, r)
	if refusal == rulesUnavailable {
		scope.Alert("rules", reason) // Without a record, the engine's own log has the outage.
	} else {
		scope.Note("rules", reason)
	}
	if refusal != nil && g.Engine.DryRun() {
		scope.Note("rules_dry_run", "would_refuse")
		return nil
	}
	return refusal
}

func (g *Rules[R]) decide(ctx context.Context, scope *request.Scope, r R) (reason string, refusal *request.Refusal) {
	who, _ := scope.Caller()
	client := scope.Client()
	signals := rules.Request{
		Tenant:   cmp.Or(who.Tenant, g.DefaultTenant),
		Account:  who.Account,
		Nickname: who.Nickname,
		IP:       nat64.Unwrap(client.IP),
	}
	if signals.Tenant == "" {
		return "no_tenant", denied
	}
	if client.Unknown {
		signals.Unknown = rules.SignalIP
	}
	if g.Location != nil {
		location, err := g.Location(r, signals.IP)
		switch {
		case client.Unknown && (location == "" || err != nil):
			signals.Unknown |= rules.SignalLocation
		case err != nil:
			reportCause(ctx, scope, "rules_error", err)
			return "no_location", rulesUnavailable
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
	if d.RuleID != "" {
		scope.Note("rule_id", d.RuleID)
	}
	if d.Stale {
		scope.Note("rules_policy", "stale")
	}
	switch {
	case d.Allowed && !d.DryRun:
	case d.Reason == rules.ReasonUnavailable:
		refusal = rulesUnavailable
	default:
		refusal = denied
	}
	return d.Reason.String(), refusal
}
