package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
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
	return printFindings(cmd, r.report.String(), r.report.differences > 0)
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
