package rulefile

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/belay/belay/core/rules"
)

// The fields that a deny rule and an entry of an allowlist can have.
var (
	ruleFields = []string{
		"id", "priority", "absolute", "accounts", "nicknames", "ips", "locations", "bank_cards",
		"methods", "routes", "expires", "dry_run", "note",
	}
	entryFields = []string{"id", "accounts", "nicknames", "ips", "expires", "note"}
)

// allowlist reads either the plain lists with their entries, or a list of entries alone.
func (p *parser) allowlist(s *section, n *yaml.Node) {
	s.allow = origin{p.at(n), make(map[string][]place)}
	if resolve(n).Kind == yaml.SequenceNode {
		p.entries(s, n)
		return
	}
	given, list := p.fields(n, "allow", "accounts", "nicknames", "ips", "entries"), &s.set.Allow
	for name, values := range map[string]*[]string{"accounts": &list.Accounts, "nicknames": &list.Nicknames, "ips": &list.IPs} {
		if given[name] != nil {
			*values, s.allow.fields[name] = p.values(given[name], name)
		}
	}
	s.allow.noteAllowed()
	if given["entries"] != nil {
		p.entries(s, given["entries"])
	}
}

func (p *parser) entries(s *section, n *yaml.Node) {
	if !p.is(n, yaml.SequenceNode, "entries", `a list of entries, each beginning "- id:"`) {
		return
	}
	for _, item := range resolve(n).Content {
		if !p.spend(1) {
			return
		}
		r, from, ok := p.rule(item, "an entry of allow", entryFields)
		if !ok {
			continue
		}
		entry := rules.AllowEntry{ID: r.ID, Note: r.Note, Accounts: r.Accounts, Nicknames: r.Nicknames, IPs: r.IPs, Expires: r.Expires}
		s.set.Allow.Entries = append(s.set.Allow.Entries, entry)
		s.entries = append(s.entries, from)
		from.noteAllowed()
	}
}

// noteAllowed tells the sources which of their lines allow something. A file that is cut
// there may allow more than the whole one.
func (o origin) noteAllowed() {
	for _, places := range o.fields {
		for _, at := range places {
			at.source.lastAllowed = max(at.source.lastAllowed, at.line)
		}
	}
}

// rule reads a deny rule or an allowlist's entry, which has the known fields. It returns
// false if there is nothing to compile.
func (p *parser) rule(n *yaml.Node, what string, known []string) (r rules.Rule, from origin, ok bool) {
	before := len(p.problems)
	given := p.fields(n, what, known...)
	from = origin{p.at(n), make(map[string][]place)}
	for _, name := range []string{"id", "expires", "note"} {
		if given[name] != nil {
			from.fields[name] = []place{p.at(given[name])}
		}
	}
	if id := given["id"]; id != nil {
		r.ID, _ = p.scalar(id, "id")
	}
	if r.ID == "" && len(p.problems) == before {
		p.fail(from.place, "the rule has no id")
	} else if r.ID != "" && p.commonIDs[r.ID] {
		p.fail(from.place, "a rule for every tenant has the id %q too", withoutCards(r.ID))
	}
	r.Priority = setting(p, given, "priority", "a whole number", strconv.Atoi)
	r.Absolute = setting(p, given, "absolute", "true or false", parseBool)
	r.DryRun = setting(p, given, "dry_run", "true or false", parseBool)
	r.Expires = p.expiry(given["expires"])
	if note := given["note"]; note != nil {
		r.Note, _ = p.scalar(note, "note")
	}

	listed, emptied := false, false
	for name, values := range map[string]*[]string{
		"accounts": &r.Accounts, "nicknames": &r.Nicknames, "ips": &r.IPs, "locations": &r.Locations,
		"bank_cards": &r.BankCards, "methods": &r.Methods, "routes": &r.Routes,
	} {
		if given[name] == nil {
			continue
		}
		list := resolve(given[name])
		if list.Kind == yaml.SequenceNode && len(list.Content) == 0 {
			p.fail(p.at(list), "%s is empty; remove the field to match any, or the rule to match none", name)
		}
		*values, from.fields[name] = p.values(list, name)
		listed = listed || len(*values) > 0
		emptied = emptied || len(*values) == 0
	}
	if len(p.problems) > before {
		return r, from, listed // Its values may have errors too.
	}
	// With an empty list a rule matches nothing, where without the field it would match more.
	return r, from, !emptied
}

var dateStart = regexp.MustCompile(`^\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[ T]\d\d?:`)

// expiry reads the value of "expires". It is zero if n is nil.
func (p *parser) expiry(n *yaml.Node) time.Time {
	if n == nil {
		return time.Time{}
	}
	text, ok := p.scalar(n, "expires")
	if !ok {
		return time.Time{}
	}
	expires, err := parseExpiry(text)
	if err != nil {
		// A date with a time has as many digits as a card, but no card begins as a date does.
		shown := text
		if !dateStart.MatchString(text) {
			shown = withoutCards(text)
		}
		p.fail(p.at(n), "expires: %.60q %v", shown, err)
	}
	return expires
}

func setting[T any](p *parser, given map[string]*yaml.Node, name, want string, parse func(string) (T, error)) (value T) {
	n := given[name]
	if n == nil {
		return value
	}
	text, ok := p.scalar(n, name)
	if !ok {
		return value
	}
	value, err := parse(text)
	if err != nil {
		p.fail(p.at(n), "%s must be %s", name, want)
	}
	return value
}

func parseBool(s string) (bool, error) {
	s = strings.ToLower(s)
	switch s {
	case "yes", "on":
		return true, nil
	case "no", "off":
		return false, nil
	}
	return strconv.ParseBool(s)
}
