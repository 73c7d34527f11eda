package main

import (
	"context"
	"net/netip"
	"slices"

	"github.com/belay/belay/core/rules"
)

// replayPolicy is one tenant's new rules.
type replayPolicy struct {
	engine *rules.Engine
	// absolute has only the rules that the allowlist cannot override.
	absolute                  *rules.Engine
	denySignals, allowSignals rules.Signals // that the rules list
	expires                   bool          // Some rule or entry has an expiry.
}

func newReplayPolicy(set rules.RuleSet, opts []rules.Option) *replayPolicy {
	var p replayPolicy
	var absolute rules.RuleSet
	set.Deny = slices.Clone(set.Deny)
	for i := range set.Deny {
		rule := &set.Deny[i]
		p.denySignals |= signalsOf(*rule)
		p.expires = p.expires || !rule.Expires.IsZero()
		if len(rule.BankCards) > 0 {
			rule.BankCards = []string{"1"} // No record has a card, so no card key is needed.
		}
		if rule.Absolute {
			absolute.Deny = append(absolute.Deny, *rule)
		}
	}
	p.allowSignals = signalsOf(rules.Rule{Accounts: set.Allow.Accounts, Nicknames: set.Allow.Nicknames, IPs: set.Allow.IPs})
	for _, entry := range set.Allow.Entries {
		p.allowSignals |= signalsOf(rules.Rule{Accounts: entry.Accounts, Nicknames: entry.Nicknames, IPs: entry.IPs})
		p.expires = p.expires || !entry.Expires.IsZero()
	}
	p.engine = rules.NewEngine(rules.Static{"": set}, opts...)
	p.absolute = rules.NewEngine(rules.Static{"": absolute}, opts...)
	return &p
}

func signalsOf(r rules.Rule) (signals rules.Signals) {
	for signal, values := range map[rules.Signals][]string{
		rules.SignalAccount: r.Accounts, rules.SignalNickname: r.Nicknames, rules.SignalIP: r.IPs,
		rules.SignalLocation: r.Locations, rules.SignalBankCard: r.BankCards,
	} {
		if len(values) > 0 {
			signals |= signal
		}
	}
	return signals
}

// verdict is what rules do with a request, from the mildest to the harshest.
type verdict int

const (
	allowed verdict = iota
	flagged         // allowed, but a rule in a dry run would deny it
	denied
)

// ruling is a verdict, and the rule that gave it.
type ruling struct {
	verdict verdict
	ruleID  string
}

// bounds returns the mildest and the harshest ruling that a request can get, whatever the
// values of the signals that the log lacked. They are the same if it lacked none.
//
// For the harshest, those signals are unknown, so they match every deny rule and no
// allowlist. For the mildest, they have values that no rule lists, and if the allowlist
// lists such a signal, it is taken to match.
func (p *replayPolicy) bounds(ctx context.Context, request rules.Request, lacked rules.Signals) (mildest, harshest ruling, err error) {
	request.Tenant = ""
	unknown := request
	unknown.Unknown |= lacked
	harshest, err = judge(ctx, p.engine, unknown)
	if lacked == 0 || err != nil {
		return harshest, harshest, err
	}

	const unlisted = "\xff" // A rule's values are UTF-8.
	if lacked&rules.SignalAccount != 0 {
		request.Account = unlisted
	}
	if lacked&rules.SignalNickname != 0 {
		request.Nickname = unlisted
	}
	if lacked&rules.SignalLocation != 0 {
		request.Location = unlisted
	}
	if lacked&rules.SignalBankCard != 0 {
		request.BankCard = "0"
	}
	if lacked&rules.SignalIP != 0 {
		request.IP = netip.MustParseAddr("100::") // reserved for traffic that is discarded
	}
	engine := p.engine
	if lacked&p.allowSignals != 0 {
		engine = p.absolute
	}
	mildest, err = judge(ctx, engine, request)
	return mildest, harshest, err
}

// judge asks a real engine, so that the command cannot disagree with a service.
func judge(ctx context.Context, engine *rules.Engine, request rules.Request) (ruling, error) {
	d := engine.Check(ctx, request)
	switch {
	case d.DryRun:
		return ruling{flagged, d.RuleID}, nil
	case d.Allowed:
		return ruling{allowed, ""}, nil
	}
	return ruling{denied, d.RuleID}, d.Err
}
