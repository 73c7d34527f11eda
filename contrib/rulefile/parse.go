package rulefile

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/belay/belay/core/rules"
)

const (
	formatVersion = 1
	maxValues     = 10_000_000 // and fields, counted each time that an alias or a list is used
)

// parser reads YAML's tree of nodes, and not Go values decoded from it, so that each
// scalar stays the text that was written and keeps its line.
type parser struct {
	file      *File
	main      *source
	commonIDs map[string]bool
	budget    int
	problems  []Problem
}

func newParser() *parser {
	return &parser{file: &File{tenants: make(map[string]*section), sources: make(map[string]*source)}, budget: maxValues}
}

func (p *parser) fail(at place, format string, args ...any) {
	p.problems = append(p.problems, at.problem(fmt.Sprintf(format, args...)))
}

func (p *parser) at(n *yaml.Node) place { return place{p.main, n.Line} }

// spend bounds the work that a small file can ask for.
func (p *parser) spend(n int) bool {
	if p.budget >= 0 && p.budget < n {
		p.fail(place{p.main, 0}, "the rules have more than %d values", maxValues)
	}
	p.budget -= n
	return p.budget >= 0
}

// open reads a file once, however often it is named, and reports an error at from.
func (p *parser) open(path string, limit int64, from *yaml.Node) (s *source, ok bool) {
	s = p.file.sources[path]
	if s == nil {
		s = readSource(path, limit)
		p.file.sources[path] = s
	}
	line, problem := s.check()
	switch {
	case s.err != nil && from != nil:
		p.fail(p.at(from), "the list %q: %v", withoutCards(from.Value), s.err)
	case s.err != nil:
		p.fail(place{s, 0}, "%v", s.err)
	case problem != "":
		p.fail(place{s, line}, "%s", problem)
	default:
		return s, true
	}
	return s, false
}

func (p *parser) parse(path string) {
	var ok bool
	p.main, ok = p.open(path, maxFileBytes, nil)
	if !ok {
		return
	}
	root := p.root()
	if root == nil {
		return
	}
	p.main.closed = root.Style&yaml.FlowStyle != 0
	top := p.fields(root, "the file", "version", "allow", "deny", "tenants")
	if n := top["version"]; n != nil {
		if v, ok := p.scalar(n, "version"); ok && v != strconv.Itoa(formatVersion) {
			p.problems = []Problem{p.at(n).problem(fmt.Sprintf("the version is %.8q, and this release reads %d", v, formatVersion))}
			return
		}
	}
	delete(top, "version")
	if len(top) == 0 && len(p.problems) == 0 {
		p.fail(place{p.main, 0}, noRules)
	}
	p.section(&p.file.common, top)
	p.commonIDs = make(map[string]bool)
	for _, rule := range p.file.common.set.Deny {
		p.commonIDs[rule.ID] = true
	}
	for _, entry := range p.file.common.set.Allow.Entries {
		p.commonIDs[entry.ID] = true
	}
	if n := top["tenants"]; n != nil {
		p.tenants(n)
	}
}

const noRules = `there are no rules; if that is meant, write "deny: []"`

func (p *parser) tenants(n *yaml.Node) {
	for key, value := range p.pairs(n, "tenants") {
		name, s := key.Value, new(section)
		switch {
		case name == "" || len(name) > rules.MaxTenantLen:
			p.fail(p.at(key), "a tenant's name must have 1 to %d bytes", rules.MaxTenantLen)
		case name == "*":
			p.fail(p.at(key), `"*" is not a wildcard; rules for every tenant go at the top level`)
		case p.file.tenants[name] != nil:
			p.fail(p.at(key), "the tenant %q is given twice", withoutCards(name))
		}
		s.name = p.at(key)
		p.file.tenants[name] = s
		p.section(s, p.fields(value, "a tenant", "allow", "deny"))
	}
}

func (p *parser) section(s *section, fields map[string]*yaml.Node) {
	if n := fields["allow"]; n != nil {
		p.allowlist(s, n)
	}
	if n := fields["deny"]; n != nil && p.is(n, yaml.SequenceNode, "deny", `a list of rules, each beginning "- id:", or [] for none`) {
		for _, item := range resolve(n).Content {
			if !p.spend(1) {
				return
			}
			if rule, from, ok := p.rule(item, "a rule", ruleFields); ok {
				s.set.Deny = append(s.set.Deny, rule)
				s.deny = append(s.deny, from)
			}
		}
	}
}
