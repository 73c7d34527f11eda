package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/rules"
)

// explanation is one run of the command.
type explanation struct {
	cmd     *cobra.Command
	request rules.Request
	ip      string
	signals signalFlags
	keys    []*rules.CardKey
	text    strings.Builder
}

func rulesExplainCommand(db *keysDatabase) *cobra.Command {
	var x explanation
	x.cmd = &cobra.Command{
		Use:   "explain [file]",
		Short: "Print the decision on a request, and why",
		Long: `Decides one request by a rule file or, with no file, by the rules in the database. It prints
the rule and the values that decided, and the next few rules that match too.
Hashed cards need ` + cardKeyVariable + `.

The exit status is 0 if the request is allowed, 1 if it is denied, and 2 after an error.`,
		Example: "  belay rules explain rules.yaml --tenant acme --ip 203.0.113.9 --account 007",
		Args:    cobra.MatchAll(cobra.MaximumNArgs(1), fileOrDatabase),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := x.readRequest(); err != nil {
				return err
			}
			return useRules(cmd.Context(), db, strings.Join(args, ""), x.run)
		},
	}
	flags := x.cmd.Flags()
	flags.StringVar(&x.request.Tenant, "tenant", "", "the tenant; needed if there are several")
	flags.StringVar(&x.request.Account, "account", "", "the caller's account")
	flags.StringVar(&x.request.Nickname, "nickname", "", "the caller's nickname")
	flags.StringVar(&x.ip, "ip", "", "the client's address")
	flags.StringVar(&x.request.Location, "location", "", "the client's location, such as NO")
	flags.StringVar(&x.request.BankCard, "card", "", `the card number, or "-" to read it from standard input`)
	flags.StringVar(&x.request.Method, "method", "", "the request's method, such as POST")
	flags.StringVar(&x.request.Path, "path", "", "the request's path, such as /orders/7/pay")
	x.signals.addFlags(x.cmd)
	return x.cmd
}

func (x *explanation) run(source ruleSource) error {
	set, err := x.load(source)
	if err != nil {
		return err
	}
	d := x.check(set, x.signals)
	if _, invalid := errors.AsType[*rules.CompileError](d.Err); invalid {
		return d.Err
	}
	if d.Reason == rules.ReasonUnavailable {
		return errors.New("the rules have hashed cards, and " + cardKeyVariable + " does not have their keys")
	}
	x.describe(set, d)
	x.describeConfined(set)
	return printFindings(x.cmd, x.text.String(), !d.Allowed)
}

func (x *explanation) readRequest() (err error) {
	if len(x.request.Tenant) > rules.MaxTenantLen {
		return fmt.Errorf("--tenant is longer than %d bytes", rules.MaxTenantLen)
	}
	if x.ip != "" {
		x.request.IP, err = parseClientIP(x.ip)
		if err != nil {
			return err
		}
	}
	x.request.Path, _, _ = strings.Cut(x.request.Path, "?")
	if x.request.BankCard == stdinName {
		card, err := io.ReadAll(io.LimitReader(x.cmd.InOrStdin(), 1<<10))
		if err != nil {
			return err
		}
		x.request.BankCard = string(card)
	}
	x.keys, err = cardKeys()
	return err
}

func (x *explanation) load(source ruleSource) (rules.RuleSet, error) {
	tenants := source.tenants
	switch {
	case len(tenants) == 0 || slices.Contains(tenants, x.request.Tenant):
	case x.request.Tenant != "":
		x.printf("tenant %q has no rules of its own", x.request.Tenant)
	case len(tenants) == 1:
		x.request.Tenant = tenants[0]
		x.printf("tenant %q", x.request.Tenant)
	default:
		return rules.RuleSet{}, fmt.Errorf("there are %d tenants, such as %q; choose one with --tenant", len(tenants), tenants[0])
	}
	return source.Load(x.cmd.Context(), x.request.Tenant)
}

func (x *explanation) printf(format string, args ...any) { fmt.Fprintf(&x.text, format+"\n", args...) }

// check asks a real engine, so that the command cannot disagree with a service.
func (x *explanation) check(set rules.RuleSet, signals signalFlags) rules.Decision {
	opts := append(signals.engineOptions(), rules.WithCardKeys(x.keys...))
	return rules.NewEngine(rules.Static{x.request.Tenant: set}, opts...).Check(x.cmd.Context(), x.request)
}

func (x *explanation) describe(set rules.RuleSet, d rules.Decision) {
	decided := func(r rules.Rule) bool { return r.ID == d.RuleID }
	verdict := "denied"
	if d.DryRun {
		verdict = "allowed, but in a dry run denied"
	}
	switch d.Reason {
	case rules.ReasonNoMatch:
		x.printf("allowed: no rule matches")
		return
	case rules.ReasonMissingSignal:
		x.printf("%s: rule %q needs a signal that the request lacks", verdict, d.RuleID)
		x.describeValues(set.Deny[slices.IndexFunc(set.Deny, decided)])
		return
	case rules.ReasonDenied:
		rule := set.Deny[slices.IndexFunc(set.Deny, decided)]
		rank := fmt.Sprint("priority ", rule.Priority)
		if rule.Absolute {
			rank += ", absolute"
		}
		x.printf("%s by rule %q (%s)", verdict, rule.ID, rank)
		x.describeValues(rule)
		if x.check(rules.RuleSet{Allow: set.Allow}, signalFlags{}).Reason != rules.ReasonNoMatch {
			x.printf("the allowlist matches too, but cannot override an absolute rule")
		}
	default:
		x.describeAllowed(set.Allow, d)
	}

	rest := rules.RuleSet{Deny: slices.Clone(set.Deny)}
	for range 5 {
		rest.Deny = slices.DeleteFunc(rest.Deny, decided)
		d = x.check(rest, signalFlags{})
		switch {
		case d.DryRun:
			x.printf("rule %q matches too, but is in a dry run", d.RuleID)
		case d.Allowed:
			return
		default:
			x.printf("rule %q matches too, but comes later", d.RuleID)
		}
	}
}

func (x *explanation) describeAllowed(allow rules.Allowlist, d rules.Decision) {
	for _, e := range allow.Entries {
		if e.ID == d.RuleID && e.ID != "" {
			x.printf("allowed by the allowlist's entry %q", e.ID)
			x.describeValues(rules.Rule{Accounts: e.Accounts, Nicknames: e.Nicknames, IPs: e.IPs, Expires: e.Expires, Note: e.Note})
			return
		}
	}
	x.printf("allowed by the allowlist")
	x.describeValues(map[rules.Reason]rules.Rule{
		rules.ReasonAllowedAccount:  {Accounts: allow.Accounts},
		rules.ReasonAllowedNickname: {Nicknames: allow.Nicknames},
		rules.ReasonAllowedIP:       {IPs: allow.IPs},
	}[d.Reason])
}

// describeConfined warns that some rules were not tried, for want of a flag.
func (x *explanation) describeConfined(set rules.RuleSet) {
	for _, r := range set.Deny {
		lacksMethod := len(r.Methods) > 0 && x.request.Method == ""
		lacksPath := len(r.Routes) > 0 && x.request.Path == ""
		if lacksMethod || lacksPath {
			x.printf("rules such as %q apply to some methods or routes only; give --method and --path to try them", r.ID)
			return
		}
	}
}

// describeValues prints the first value in each of a rule's fields that matches, and then
// the rule's expiry and note.
func (x *explanation) describeValues(r rules.Rule) {
	for _, f := range []struct {
		name   string
		values []string
		given  bool
		rule   func([]string) rules.Rule
	}{
		{"account", r.Accounts, x.request.Account != "", func(v []string) rules.Rule { return rules.Rule{Accounts: v} }},
		{"nickname", r.Nicknames, x.request.Nickname != "", func(v []string) rules.Rule { return rules.Rule{Nicknames: v} }},
		{"ip", r.IPs, x.ip != "", func(v []string) rules.Rule { return rules.Rule{IPs: v} }},
		{"location", r.Locations, x.request.Location != "", func(v []string) rules.Rule { return rules.Rule{Locations: v} }},
		{"card", r.BankCards, x.request.BankCard != "", func(v []string) rules.Rule { return rules.Rule{BankCards: v} }},
		{"method", r.Methods, x.request.Method != "", func(v []string) rules.Rule { return rules.Rule{Methods: v} }},
		{"path", r.Routes, x.request.Path != "", func(v []string) rules.Rule { return rules.Rule{Routes: v} }},
	} {
		matches := func(values []string) bool {
			return x.check(rules.RuleSet{Deny: []rules.Rule{f.rule(values)}}, signalFlags{}).Reason == rules.ReasonDenied
		}
		from, to := 0, len(f.values)
		for to-from > 1 { // Halving keeps a list of a million quick.
			middle := (from + to) / 2
			if matches(f.values[from:middle]) {
				to = middle
			} else {
				from = middle
			}
		}
		switch {
		case len(f.values) == 0:
		case !f.given:
			x.printf("  %s is not given", f.name)
		case !matches(f.values[from:to]):
		case f.name == "card":
			x.printf("  card matches value %d", from+1)
		default:
			x.printf("  %s matches %q", f.name, f.values[from])
		}
	}
	if !r.Expires.IsZero() {
		x.printf("  expires at %s", r.Expires.Format(time.RFC3339))
	}
	if r.Note != "" {
		x.printf("  note: %q", masked(strings.TrimSpace(r.Note)))
	}
}
