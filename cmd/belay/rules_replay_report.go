package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/core/rules"
)

// finding is one kind of line in a replay's report, in the order in which they are printed.
type finding int

const (
	nowDenied finding = iota
	nowAllowed
	nowFlagged
	noLongerFlagged
	cannotTell
)

var findingTitles = [...]string{
	nowDenied:       "Would be denied, by tenant and new rule",
	nowAllowed:      "Would be allowed, by tenant and the rule that denied them",
	nowFlagged:      "Would be logged by a rule in a dry run",
	noLongerFlagged: "Would no longer be logged by a rule in a dry run",
	cannotTell:      "Cannot be told, for want of a signal",
}

// change names the difference between two verdicts.
func change(before, after verdict) finding {
	switch {
	case after == denied:
		return nowDenied
	case before == denied:
		return nowAllowed
	case after == flagged:
		return nowFlagged
	}
	return noLongerFlagged
}

// These bound a report's memory, however long the logs are.
const (
	maxGroups   = 10_000
	maxExamples = 3
)

// replayReport is what a replay has found.
type replayReport struct {
	replayed, differences int
	undated               int // of the replayed requests whose rules can expire
	lacked                map[rules.Signals]int
	groups                map[groupKey]*group

	// The lines that were passed over, by the reason.
	otherLines, damaged, otherTenants, unchecked, undecided, noTenant int
}

type groupKey struct {
	finding        finding
	tenant, ruleID string
	overflow       bool // It stands for all the groups that found no room.
}

type group struct {
	requests int
	examples []string
}

type logLine struct {
	file   string
	number int
}

// count counts a request that is replayed, and the signals that its record lacked.
func (r *replayReport) count(lacked rules.Signals) {
	if r.replayed == 0 {
		r.lacked = make(map[rules.Signals]int)
		r.groups = make(map[groupKey]*group)
	}
	r.replayed++
	for _, s := range signalNames {
		if lacked&s.signal != 0 {
			r.lacked[s.signal]++
		}
	}
}

func (r *replayReport) add(f finding, ruleID string, request rules.Request, record *accessRecord, line logLine) {
	if f != cannotTell {
		r.differences++
	}
	key := groupKey{finding: f, tenant: request.Tenant, ruleID: ruleID}
	if r.groups[key] == nil && len(r.groups) >= maxGroups {
		key = groupKey{finding: f, overflow: true}
	}
	g := r.groups[key]
	if g == nil {
		// The texts can be parts of a long line, which they would keep in memory.
		key.tenant, key.ruleID = strings.Clone(key.tenant), strings.Clone(key.ruleID)
		g = new(group)
		r.groups[key] = g
	}
	g.requests++
	if f != cannotTell && len(g.examples) < maxExamples {
		g.examples = append(g.examples, describeExample(record, line))
	}
}

func describeExample(record *accessRecord, line logLine) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s:%d:", printable(line.file), line.number)
	for _, field := range [][2]string{
		{"method", record.Method}, {"path", record.Path}, {"account", record.Account}, {"nickname", record.Nickname},
		{"client_ip", record.ClientIP}, {"location", record.Location}, {"request_id", record.ID},
	} {
		if field[1] != "" {
			fmt.Fprintf(&text, " %s=%.100q", field[0], masked(field[1]))
		}
	}
	return text.String()
}

// whyEmpty returns an error if no request was replayed, since "no difference" would mislead.
func (r *replayReport) whyEmpty() error {
	switch {
	case r.replayed > 0:
		return nil
	case r.noTenant > 0:
		return errors.New("the access records name no tenant, or have masked it; give --default-tenant")
	case r.unchecked > 0:
		return errors.New("no Rules middleware saw the logged requests; give --unchecked to replay them")
	case r.undecided > 0:
		return errors.New("the rules decided none of the logged requests")
	case r.otherTenants > 0:
		return errors.New("no access record has the tenant given with --tenant")
	}
	return errors.New("found no access record of Belay's Logger middleware, as JSON or as slog's text with one record on each line")
}

func (r *replayReport) String() string {
	var text strings.Builder
	if r.differences == 0 {
		fmt.Fprintf(&text, "Replayed %s: no difference.\n", requests(r.replayed))
	} else {
		fmt.Fprintf(&text, "Replayed %s: %d would be decided differently.\n", requests(r.replayed), r.differences)
	}
	r.writeGroups(&text)

	heading := "\nSignals that the rules list and the log lacked:\n"
	for _, s := range signalNames {
		if n := r.lacked[s.signal]; n > 0 {
			fmt.Fprintf(&text, "%s  %s: %s\n", heading, s.name, requests(n))
			heading = ""
		}
	}
	if r.undated > 0 {
		fmt.Fprintf(&text, "%s  a readable time, so expiries were judged as of now: %s\n", heading, requests(r.undated))
	}
	heading = "\nPassed over:\n"
	for _, skipped := range []struct {
		count int
		why   string
	}{
		{r.unchecked, "requests that no Rules middleware saw (see --unchecked)"},
		{r.undecided, "requests that were refused before any rule was tried"},
		{r.noTenant, "requests whose tenant is missing or masked (see --default-tenant)"},
		{r.otherTenants, "requests of other tenants"},
		{r.damaged, "access records that are damaged or cut short"},
		{r.otherLines, "lines that are not access records"},
	} {
		if skipped.count > 0 {
			fmt.Fprintf(&text, "%s  %s: %d\n", heading, skipped.why, skipped.count)
			heading = ""
		}
	}
	return text.String()
}

func (r *replayReport) writeGroups(text *strings.Builder) {
	keys := slices.SortedFunc(maps.Keys(r.groups), func(a, b groupKey) int {
		return cmp.Or(
			cmp.Compare(a.finding, b.finding),
			cmp.Compare(r.groups[b].requests, r.groups[a].requests),
			cmp.Compare(a.tenant, b.tenant),
			cmp.Compare(a.ruleID, b.ruleID),
		)
	})
	for i, key := range keys {
		if i == 0 || key.finding != keys[i-1].finding {
			fmt.Fprintf(text, "\n%s:\n", findingTitles[key.finding])
		}
		g := r.groups[key]
		if key.overflow {
			fmt.Fprintf(text, "  other tenants and rules: %s\n", requests(g.requests))
		} else {
			fmt.Fprintf(text, "  tenant %q, rule %q: %s\n", key.tenant, key.ruleID, requests(g.requests))
		}
		for _, example := range g.examples {
			fmt.Fprintf(text, "    %s\n", example)
		}
	}
}

func requests(n int) string {
	if n == 1 {
		return "1 request"
	}
	return fmt.Sprint(n, " requests")
}
