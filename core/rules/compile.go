package rules

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/core/rules/internal/iptree"
)

// Compile checks a rule set and indexes it. The policy keeps none of set's slices.
//
// A set can hold 10 million values, each of up to 256 bytes. Any other error is a
// [*CompileError], which lists all that is wrong.
func Compile(set RuleSet) (*Policy, error) {
	c, err := compile(set)
	if err != nil {
		return nil, err
	}
	return c.policy, nil
}

// compiler turns a rule set into a policy. It puts the rules in the order of evaluation, gives
// each distinct value a number, and hands the rules, as lists of those numbers, to the index. It
// goes on after a problem, so that one run reports them all.
type compiler struct {
	policy   *Policy
	sources  []source // in the order of evaluation
	values   []value  // of all sources, in that order
	prefixes iptree.Builder
	problems []Problem
	buf      scratch
}

func compile(set RuleSet) (*compiler, error) {
	c := &compiler{policy: new(Policy), sources: inOrder(set)}
	if err := c.reserve(); err != nil {
		return nil, err
	}
	c.checkIDs(set)
	conditions := make([]condition, len(c.sources))
	for i, s := range c.sources {
		c.checkSettings(s)
		conditions[i] = c.add(rank(i), s)
	}
	if len(c.problems) > 0 {
		sortProblems(c.problems)
		return nil, &CompileError{c.problems}
	}

	p := c.policy
	p.prefixes = c.prefixes.Build(func(at, n uint32) { c.values[at] = valueOf(ip, n) })
	for f := range numFields {
		p.counts[f] = len(p.numbers[f])
	}
	p.counts[ip] = p.prefixes.Len()
	p.counts[route] = p.routes.Len()
	p.index = newIndex(conditions, c.expiries(), p.counts)
	return c, nil
}

// expiries returns each source's expiry, or nil if none has one.
func (c *compiler) expiries() []moment {
	var expiries []moment
	for i, s := range c.sources {
		if s.Expires.IsZero() {
			continue
		}
		if expiries == nil {
			expiries = slices.Repeat([]moment{never}, len(c.sources))
		}
		expiries[i] = momentOf(s.Expires)
	}
	return expiries
}

func sortProblems(problems []Problem) {
	slices.SortStableFunc(problems, func(a, b Problem) int {
		return cmp.Or(cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Entry, b.Entry))
	})
}

// inOrder returns the parts of set in the order of evaluation.
func inOrder(set RuleSet) []source {
	allow := allowSources(set.Allow)
	sources := make([]source, len(set.Deny), len(set.Deny)+len(allow))
	for i := range set.Deny {
		sources[i] = source{Rule: &set.Deny[i], index: i, reason: ReasonDenied}
	}
	slices.SortFunc(sources, func(a, b source) int {
		switch {
		case a.Absolute == b.Absolute:
			return cmp.Or(cmp.Compare(b.Priority, a.Priority), strings.Compare(a.ID, b.ID), cmp.Compare(a.index, b.index))
		case a.Absolute:
			return -1
		}
		return 1
	})
	absolute := 0
	for absolute < len(sources) && sources[absolute].Absolute {
		absolute++
	}
	return slices.Insert(sources, absolute, allow...)
}

// allowSources returns the entries of an allowlist, and then those of its lists that
// are not empty.
func allowSources(allow Allowlist) []source {
	var sources []source
	add := func(r *Rule, entry int) {
		reason := ReasonAllowedIP
		if len(r.Accounts) > 0 {
			reason = ReasonAllowedAccount
		} else if len(r.Nicknames) > 0 {
			reason = ReasonAllowedNickname
		}
		sources = append(sources, source{Rule: r, index: inAllowlist, entry: entry, reason: reason})
	}
	for i, entry := range allow.Entries {
		add(entry.asRule(), i+1)
	}
	for _, list := range []*Rule{{Accounts: allow.Accounts}, {Nicknames: allow.Nicknames}, {IPs: allow.IPs}} {
		if len(list.Accounts)+len(list.Nicknames)+len(list.IPs) > 0 {
			add(list, 0)
		}
	}
	return sources
}

func (e AllowEntry) asRule() *Rule {
	return &Rule{ID: e.ID, Note: e.Note, Accounts: e.Accounts, Nicknames: e.Nicknames, IPs: e.IPs, Expires: e.Expires}
}

// reserve makes room for all the values, so that c.values never moves.
func (c *compiler) reserve() error {
	total, prefixes, methods := 0, 0, 0
	for _, s := range c.sources {
		for _, list := range s.lists() {
			total += len(list)
		}
		prefixes += len(s.IPs)
		methods += len(s.Methods)
	}
	if total > maxValues {
		return fmt.Errorf("rules: the rule set has %d values, and the limit is %d", total, maxValues)
	}
	c.values = make([]value, 0, total+methods) // GET adds HEAD.
	c.prefixes.Grow(prefixes)
	c.policy.outcomes = make([]outcome, len(c.sources))
	return nil
}

func (c *compiler) checkIDs(set RuleSet) {
	seen := make(map[string]bool, len(set.Deny))
	check := func(s source) {
		var wrong string
		switch {
		case s.ID == "":
		case len(s.ID) > maxValueLen:
			wrong = errTooLong.Error()
		case !utf8.ValidString(s.ID) || strings.ContainsFunc(s.ID, unicode.IsControl):
			wrong = "is not printable text"
		case s.idHasCard():
			wrong = "holds one of the rule's card numbers, and IDs are logged"
		case seen[s.ID]:
			wrong = "is also the ID of an earlier rule"
		}
		seen[s.ID] = true
		if wrong != "" {
			c.problems = append(c.problems, s.problem("id", wrong))
		}
	}
	for _, s := range allowSources(set.Allow) {
		check(s)
	}
	for i := range set.Deny {
		check(source{Rule: &set.Deny[i], index: i})
	}
}

// checkSettings refuses a note or an expiry that a store could not keep as it is.
func (c *compiler) checkSettings(s source) {
	if len(s.Note) > maxNoteLen {
		c.problems = append(c.problems, s.problem("note", fmt.Sprintf("is longer than %d bytes", maxNoteLen)))
	} else if !utf8.ValidString(s.Note) {
		c.problems = append(c.problems, s.problem("note", errNotUTF8.Error()))
	}
	if s.Expires.IsZero() {
		return
	}
	if _, err := s.Expires.MarshalText(); err != nil {
		c.problems = append(c.problems, s.problem("expires", "is not a time in the years 0 to 9999"))
	}
}

func (c *compiler) add(r rank, s source) condition {
	p, from := c.policy, len(c.values)
	var fields fieldSet
	for f, list := range s.lists() {
		for i, text := range list {
			fields |= field(f).bit()
			if err := c.addValue(s, field(f), text); err != nil {
				c.problems = append(c.problems, s.valueProblem(field(f), i, err.Error()))
			}
		}
	}
	if fields == 0 && s.entry > 0 {
		c.problems = append(c.problems, s.problem("", "has no condition: list accounts, nicknames or ips"))
	} else if fields == 0 {
		c.problems = append(c.problems, s.problem("", "has no condition: list accounts, nicknames, ips, locations or bank_cards"))
	}
	p.outcomes[r] = outcome{s.ID, s.reason}
	if s.reason == ReasonDenied {
		p.denyFields |= fields
	}
	p.hasDryRun = p.hasDryRun || s.DryRun
	return condition{values: slices.Clip(c.values[from:]), fields: fields, dryRun: s.DryRun}
}

var (
	errTooLong   = fmt.Errorf("is longer than %d bytes", maxValueLen)
	errEmpty     = errors.New("is empty")
	errNotUTF8   = errors.New("is not UTF-8")
	errPadded    = errors.New("begins or ends with a space, and accounts are compared exactly")
	errNoDigits  = errors.New("has no digits")
	errNotMethod = errors.New("is not one method, such as POST; leave the field out for every method")
	errBadHash   = errors.New("is not a card hash of the form " + hashPrefix + "<8 hex digits>:<32 hex digits>")
)

func (c *compiler) addValue(s source, f field, text string) error {
	trimmed := strings.TrimSpace(text)
	switch {
	case trimmed == "":
		return errEmpty
	case len(trimmed) > maxValueLen:
		return errTooLong
	case !utf8.ValidString(text):
		return errNotUTF8
	}
	switch f {
	case ip:
		prefix, err := parsePrefix(trimmed)
		if err != nil {
			return err
		}
		c.prefixes.Add(prefix, uint32(len(c.values)))
		c.values = append(c.values, 0) // Prefixes are numbered once all are known.
	case account:
		if text != trimmed {
			return errPadded
		}
		c.intern(f, append(c.buf[:0], text...))
	case bankCard:
		return c.addCard(trimmed, !s.DryRun)
	case method:
		return c.addMethod(trimmed)
	case route:
		n, err := c.policy.routes.Add(trimmed)
		if err != nil {
			return err
		}
		c.values = append(c.values, valueOf(route, n))
	default:
		folded := c.buf.fold(trimmed)
		if len(folded) > maxValueLen { // A few characters are longer in normal form.
			return errTooLong
		}
		c.intern(f, folded)
	}
	return nil
}

func (c *compiler) addMethod(text string) error {
	name := strings.ToUpper(text)
	isWord := !strings.ContainsFunc(name, func(c rune) bool { return (c < 'A' || c > 'Z') && c != '-' })
	if !isWord || name == "ANY" || name == "ALL" {
		return errNotMethod
	}
	c.intern(method, []byte(name))
	if name == "GET" { // Routers give a HEAD request to the handler for GET.
		c.intern(method, []byte("HEAD"))
	}
	return nil
}

func (c *compiler) addCard(text string, enforced bool) error {
	if !isHash(text) {
		digits := c.buf.digits(text)
		if len(digits) == 0 {
			return errNoDigits
		}
		c.intern(bankCard, digits)
		return nil
	}
	h, ok := parseHash(text)
	if !ok {
		return errBadHash
	}
	p, id := c.policy, keyID(h.id())
	at := slices.IndexFunc(p.cardKeys, func(use cardKeyUse) bool { return use.id == id })
	switch {
	case at >= 0:
		p.cardKeys[at].enforced = p.cardKeys[at].enforced || enforced
	case len(p.cardKeys) == maxCardKeys:
		return fmt.Errorf("is hashed with a fifth key, and the limit is %d", maxCardKeys)
	default:
		p.cardKeys = append(p.cardKeys, cardKeyUse{id, enforced})
	}
	c.intern(bankCard, h[:])
	return nil
}

func (c *compiler) intern(f field, normal []byte) {
	numbers := &c.policy.numbers[f]
	n, known := (*numbers)[string(normal)]
	if !known {
		if *numbers == nil {
			*numbers = make(map[string]uint32)
		}
		n = uint32(len(*numbers))
		(*numbers)[string(normal)] = n
	}
	c.values = append(c.values, valueOf(f, n))
}
