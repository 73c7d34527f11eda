package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// Lint returns what is valid in a rule set but probably not meant: rules that have
// expired, rules that never decide because the allowlist or earlier rules take all that
// they match, values that can never match or have hidden characters, and prefixes with
// bits past their length. The error is that of [Compile].
//
// A rule that it calls shadowed is shadowed. It misses a prefix that only several
// smaller ones cover, and a rule with over four million combinations of values.
func Lint(set RuleSet) ([]Problem, error) {
	c, err := compile(set)
	if err != nil {
		return nil, err
	}
	var problems []Problem
	for r, s := range c.sources {
		problems = appendValueWarnings(problems, s)
		if s.unnamed() {
			continue
		}
		if s.ID == "" {
			problems = append(problems, s.problem("id", "is empty, so decisions cannot name the rule"))
		}
		if !s.Expires.IsZero() && !time.Now().Before(s.Expires) {
			problems = append(problems, s.problem("expires", "has passed: it expired at "+s.Expires.Format(time.RFC3339)))
			continue
		}
		if by := c.policy.shadows(rank(r)); by != nil {
			problems = append(problems, s.problem("", "never decides: it is shadowed by "+c.names(by)))
		}
	}
	sortProblems(problems)
	return problems, nil
}

var httpMethods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "CONNECT", "TRACE", "QUERY"}

func appendValueWarnings(problems []Problem, s source) []Problem {
	var buf scratch
	for i, text := range s.IPs {
		if p, _ := parsePrefix(text); p != p.Masked() {
			problems = append(problems, s.valueProblem(ip, i, fmt.Sprintf("has bits past its length, and means all of %s", p.Masked())))
		}
	}
	for i, text := range s.BankCards {
		n := len(buf.digits(text))
		if !isHash(text) && !isCardLength(n) {
			problems = append(problems, s.valueProblem(bankCard, i, "can never match: it "+notCardLength(n)))
		}
	}
	for i, text := range s.Locations {
		if string(buf.fold(text)) == "UK" {
			problems = append(problems, s.valueProblem(location, i, "can never match an ISO 3166 code: the United Kingdom is GB"))
		}
	}
	for i, text := range s.Methods {
		if !slices.Contains(httpMethods, string(buf.fold(text))) {
			problems = append(problems, s.valueProblem(method, i, "is not one of HTTP's usual methods"))
		}
	}
	for _, f := range []field{account, nickname, location} {
		for i, text := range s.lists()[f] {
			if strings.ContainsFunc(strings.TrimSpace(text), isInvisible) {
				problems = append(problems, s.valueProblem(f, i, "has a character that does not show, and matches only a request that has it too"))
			}
		}
	}
	return problems
}

// isInvisible spares the joiners, which emoji and some scripts need.
func isInvisible(c rune) bool { return !unicode.IsPrint(c) && !unicode.Is(unicode.Join_Control, c) }

func (c *compiler) names(ranks []rank) string {
	var names []string
	for _, r := range ranks {
		if name := c.sources[r].name(); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " and ")
}

// shadows returns the first few of the earlier ranks that between them take every
// request that r matches, or nil if r can decide. It tries the least request for
// each combination of r's values; for most rules, the first one settles it.
func (p *Policy) shadows(r rank) []rank {
	const maxNamed = 5
	lastMoment := p.index.expiry(r) - 1 // A rule that expires before r does not shadow it.
	var (
		by    []rank
		tries = 1 << 22
		taken func(rest, request []value) bool
	)
	taken = func(rest, request []value) bool {
		if first := p.index.first(request, lastMoment); first < r {
			if len(by) < maxNamed && !slices.Contains(by, first) {
				by = append(by, first)
			}
			return true
		}
		if len(rest) == 0 {
			return false
		}
		f := rest[0].field()
		end, _ := slices.BinarySearch(rest, valueOf(f+1, 0))
		for _, v := range rest[:end] {
			with := append(request, v) //nolint:gocritic // Each turn reuses the room after request.
			if f == ip {
				with = p.appendPrefixes(request, v.number())
			}
			tries--
			if tries < 0 || !taken(rest[end:], with) {
				return false
			}
		}
		return true
	}
	if !taken(p.index.conditions[r].values, make([]value, 0, 8)) {
		return nil
	}
	slices.Sort(by)
	return by
}
