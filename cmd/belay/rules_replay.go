package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/core/rules"
)

// replay is one run of the command.
type replay struct {
	signalFlags
	stored, unchecked bool
	onlyTenant        string
	defaultTenant     string
	now               bool

	source   ruleSource
	policies map[string]*replayPolicy // by tenant, for those that have rules of their own
	common   *replayPolicy            // for all other tenants
	report   replayReport
}

func rulesReplayCommand(db *keysDatabase) *cobra.Command {
	var r replay
	cmd := &cobra.Command{
		Use:   "replay rulefile [log...]",
		Short: "Report which logged requests new rules would decide differently",
		Long: `Reads the access records of Belay's Logger middleware, decides each request again by the
rule file, and reports the differences by tenant and rule, with examples. A log can be
JSON or slog's text, plain or gzipped. With no log, standard input is read. With --stored
or --dsn, the rules come from the database, and every argument is a log.

A log never has a card number, and it may have masked an account or a nickname. A request
whose decision depends on such a signal is counted apart, and is not a difference.

The exit status is 1 if there is a difference, and 2 after an error.`,
		Example: "  belay rules replay new.yaml access.log access.log.1.gz",
		RunE: func(cmd *cobra.Command, logs []string) error {
			var path string
			if !r.stored && !cmd.Flags().Changed("dsn") {
				if len(logs) == 0 || logs[0] == "" {
					return errors.New("name a rule file, or give --stored for the rules in the database")
				}
				path, logs = logs[0], logs[1:]
			}
			return useRules(cmd.Context(), db, path, func(source ruleSource) error { return r.run(cmd, source, logs) })
		},
	}
	r.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&r.stored, "stored", false, "use the rules in the database")
	flags.StringVar(&r.onlyTenant, "tenant", "", "replay only this tenant's requests")
	flags.StringVar(&r.defaultTenant, "default-tenant", "", "the tenant of records that name none")
	flags.BoolVar(&r.unchecked, "unchecked", false, "also replay requests that no Rules middleware saw, as requests that were allowed")
	flags.BoolVar(&r.now, "now", false, "judge expiries by the present time, and not by each record's")
	return cmd
}

func (r *replay) run(cmd *cobra.Command, source ruleSource, logs []string) error {
	r.source = source
	r.policies = make(map[string]*replayPolicy)
	if len(logs) == 0 {
		logs = []string{stdinName}
	}
	for _, name := range logs {
		if err := r.readLog(cmd, name); err != nil {
			return fmt.Errorf("%s: %w", printable(name), err)
		}
	}
	if err := r.report.whyEmpty(); err != nil {
		return err
	}
	if _, err := io.WriteString(cmd.OutOrStdout(), r.report.String()); err != nil || r.report.differences == 0 {
		return err
	}
	return errFound
}

// maxRecordLen is above the longest record, which has two bodies of 1 MiB with escapes.
const maxRecordLen = 16 << 20

func (r *replay) readLog(cmd *cobra.Command, name string) error {
	log, err := openSource(name, cmd.InOrStdin(), cmd.OutOrStdout())
	if err != nil {
		return err
	}
	defer log.Close()
	text, err := unpack(log)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, 64<<10), maxRecordLen)
	number := 1
	for ; lines.Scan(); number++ {
		record, ok := parseAccessRecord(lines.Bytes())
		if !ok && looksDamaged(lines.Bytes()) {
			r.report.damaged++
			continue
		}
		if !ok {
			r.report.otherLines++
			continue
		}
		if err := r.replayRecord(cmd.Context(), &record, logLine{name, number}); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d MiB", number, maxRecordLen>>20)
	}
	return lines.Err()
}

func (r *replay) replayRecord(ctx context.Context, record *accessRecord, line logLine) error {
	request, lacked := record.request()
	request.Tenant = cmp.Or(request.Tenant, r.defaultTenant)
	if r.now {
		request.Time = time.Time{}
	}
	before, decided := record.verdict()
	switch {
	case r.onlyTenant != "" && request.Tenant != r.onlyTenant:
		r.report.otherTenants++
		return nil
	case record.Reason == "" && !r.unchecked:
		r.report.unchecked++
		return nil
	case record.Reason != "" && !decided:
		r.report.undecided++
		return nil
	case request.Tenant == "" || isAltered(request.Tenant) || len(request.Tenant) > rules.MaxTenantLen:
		r.report.noTenant++
		return nil
	}

	policy, err := r.policyOf(ctx, request.Tenant)
	if err != nil {
		return err
	}
	lacked &= policy.denySignals | policy.allowSignals
	r.report.count(lacked)
	if policy.expires && request.Time.IsZero() && !r.now {
		r.report.undated++
	}
	mildest, harshest, err := policy.bounds(ctx, request, lacked)
	if err != nil {
		return err
	}

	// Under an engine's dry run, the record cannot say whether the rule was in one too.
	if record.DryRun != "" && mildest == (ruling{flagged, record.RuleID}) {
		before = flagged
	}

	// The rule to name is the new one that objects or, if none does, the old one.
	switch {
	case before < mildest.verdict:
		r.report.add(change(before, mildest.verdict), cmp.Or(mildest.ruleID, harshest.ruleID), request, record, line)
	case before > harshest.verdict:
		r.report.add(change(before, harshest.verdict), record.RuleID, request, record, line)
	case mildest.verdict != harshest.verdict:
		r.report.add(cannotTell, harshest.ruleID, request, record, line)
	}
	return nil
}

// replayPolicy is one tenant's new rules.
type replayPolicy struct {
	engine *rules.Engine
	// absolute has only the rules that the allowlist cannot override.
	absolute                  *rules.Engine
	denySignals, allowSignals rules.Signals // that the rules list
	expires                   bool          // Some rule or entry has an expiry.
}

func (r *replay) policyOf(ctx context.Context, tenant string) (*replayPolicy, error) {
	_, hasOwn := slices.BinarySearch(r.source.tenants, tenant)
	policy := r.common
	if hasOwn {
		policy = r.policies[tenant]
	}
	if policy != nil {
		return policy, nil
	}
	set, err := r.source.Load(ctx, tenant)
	if err != nil {
		return nil, fmt.Errorf("tenant %q: %w", tenant, err)
	}
	policy = newReplayPolicy(set, append(r.engineOptions(), rules.WithTTL(24*time.Hour)))
	if hasOwn {
		r.policies[tenant] = policy
	} else {
		r.common = policy
	}
	return policy, nil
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
