package rulefile

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/belay/belay/core/rules"
)

// File is the rules that a file held when it was read. It is a [rules.Store].
type File struct {
	common  section
	tenants map[string]*section
	sources map[string]*source // by path
}

// section is the rules of one tenant or of all, and where each part was written.
type section struct {
	set     rules.RuleSet
	name    place // of the tenant
	allow   origin
	entries []origin
	deny    []origin
}

// origin is where a rule or an allowlist begins, and each field's values.
type origin struct {
	place
	fields map[string][]place
}

// Read reads a rule file and the lists that it names, and checks that every tenant's
// rules compile. Its error is an [*Error], which has all that is wrong.
//
// A rule file can have 16 MiB, a list 256 MiB, and all together 10 million values.
func Read(path string) (*File, error) {
	f, err := read(path)
	if err != nil {
		return nil, err
	}
	return f, nil
}

// read returns a file even with an error, for the sources that it tried.
func read(path string) (*File, error) {
	p := newParser()
	p.parse(path)
	for _, s := range p.file.sections() {
		_, err := rules.Compile(s.set)
		if invalid, ok := errors.AsType[*rules.CompileError](err); ok {
			p.problems = append(p.problems, s.locate(invalid.Problems)...)
		} else if err != nil {
			p.fail(place{p.main, 0}, "%v", err)
		}
	}
	if len(p.problems) > 0 {
		return p.file, &Error{inOrder(p.problems)}
	}
	return p.file, nil
}

func (f *File) sections() []*section {
	return append(slices.Collect(maps.Values(f.tenants)), &f.common)
}

// Tenants returns, in order, the tenants that have rules of their own.
func (f *File) Tenants() []string { return slices.Sorted(maps.Keys(f.tenants)) }

// Load returns a tenant's own rules together with those for every tenant.
func (f *File) Load(_ context.Context, tenant string) (rules.RuleSet, error) {
	if own, ok := f.tenants[tenant]; ok {
		return join(own.set, f.common.set), nil
	}
	return f.common.set, nil
}

func join(a, b rules.RuleSet) rules.RuleSet {
	return rules.RuleSet{
		Allow: rules.Allowlist{
			Accounts:  slices.Concat(a.Allow.Accounts, b.Allow.Accounts),
			Nicknames: slices.Concat(a.Allow.Nicknames, b.Allow.Nicknames),
			IPs:       slices.Concat(a.Allow.IPs, b.Allow.IPs),
			Entries:   slices.Concat(a.Allow.Entries, b.Allow.Entries),
		},
		Deny: slices.Concat(a.Deny, b.Deny),
	}
}

// Lint returns the findings of [rules.Lint], by line. It judges a tenant's rules
// together with those for every tenant, and the latter by themselves. It also finds
// tenants whose names differ only in letter case.
func (f *File) Lint() []Problem {
	problems := f.lookAlikeTenants()
	for _, s := range f.sections() {
		set := s.set
		if s != &f.common {
			set = join(set, f.common.set)
		}
		found, _ := rules.Lint(set) // Read has shown that it compiles.
		problems = append(problems, s.locate(found)...)
	}
	return inOrder(problems)
}

// lookAlikeTenants reports each tenant whose name is an earlier one's in other letter case.
// Names are compared exactly, so a request gets the rules of only one of the two.
func (f *File) lookAlikeTenants() []Problem {
	names := f.Tenants()
	slices.SortStableFunc(names, func(a, b string) int { return f.tenants[a].name.line - f.tenants[b].name.line })
	var problems []Problem
	first := make(map[string]string)
	for _, name := range names {
		folded := strings.ToLower(strings.ToUpper(name))
		earlier, seen := first[folded]
		if !seen {
			first[folded] = name
			continue
		}
		message := fmt.Sprintf("the tenants %q and %q differ only in letter case, and share no rules", withoutCards(earlier), withoutCards(name))
		problems = append(problems, f.tenants[name].name.problem(message))
	}
	return problems
}

// locate gives problems their lines. It drops those about what was joined on after s.
func (s *section) locate(found []rules.Problem) []Problem {
	var problems []Problem
	for _, p := range found {
		if p.Rule >= len(s.deny) || p.Entry > len(s.entries) {
			continue
		}
		from := s.allow
		if p.Rule >= 0 {
			from = s.deny[p.Rule]
		} else if p.Entry > 0 {
			from = s.entries[p.Entry-1]
		}
		if p.Field == "" {
			problems = append(problems, from.problem(p.Message))
		} else if places := from.fields[p.Field]; p.Value < len(places) {
			problems = append(problems, places[p.Value].problem(p.Message))
		}
	}
	return problems
}
