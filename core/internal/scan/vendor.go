package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// Vendor is the detector of tokens that have a vendor's prefix.
var Vendor = newDetector("vendor-token", onByDefault)

var vendorMatcher = matcher{
	detector: Vendor,
	triggers: vendorTriggers,
	plausible: func(_ *Engine, s string, p int) bool {
		_, _, ok := vendorTokenAt(s, p)
		return ok
	},
	match: (*line).vendorToken,
}

// vendorFormat is a family of tokens: a prefix, then a run of body characters.
// The run is masked however long it is, because vendors lengthen their tokens.
type vendorFormat struct {
	vendor string
	// prefixes are separated by spaces. In them ? stands for a lower-case letter,
	// # for a digit, and * for a letter or a digit.
	prefixes string
	body     charClass
	min      int
	// A weak prefix needs more evidence. With exact, the body has min characters
	// and no more. With mixed, it has both letter cases.
	exact, mixed bool
	// lead is set where the "prefix" is inside the token, after at least minLead
	// characters of this class.
	lead    charClass
	minLead int
}

// minVendorLen is the length of the shortest token that has only letters and
// underscores.
const minVendorLen = 16

// wildcard returns the class that c stands for in a prefix, or zero.
func wildcard(c byte) charClass {
	switch c {
	case '?':
		return lowercase
	case '#':
		return digit
	case '*':
		return alnum
	}
	return 0
}

// vendorPrefix is one prefix of a format.
type vendorPrefix struct {
	pattern pattern
	*vendorFormat
}

// vendorsByFirst lists the prefixes that can begin with each byte.
var vendorsByFirst = func() (table [256][]vendorPrefix) {
	for i := range vendorFormats {
		for _, v := range vendorFormats[i].compile() {
			for c := range table {
				if v.pattern[0].Has(byte(c)) {
					table[c] = append(table[c], v)
				}
			}
		}
	}
	return table
}()

func (f *vendorFormat) compile() []vendorPrefix {
	var list []vendorPrefix
	for prefix := range strings.FieldsSeq(f.prefixes) {
		p := prefilter.Exact(prefix)
		for i := range p {
			if class := wildcard(prefix[i]); class != 0 {
				p[i] = set(class)
			}
		}
		list = append(list, vendorPrefix{p, f})
	}
	return list
}

func vendorTriggers(*Engine) []trigger {
	const bodyInTrigger = 8
	var list []trigger
	for i := range vendorFormats {
		for _, v := range vendorFormats[i].compile() {
			p := append(v.pattern, run(v.body, min(v.min, bodyInTrigger))...) //nolint:gocritic // The pattern is this call's own.
			if v.lead != 0 {
				list = append(list, trigger{Pattern: p, NotAfter: set(v.lead).Not()})
			} else {
				list = append(list, notAfter(alnum, p)...)
			}
		}
	}
	return list
}

func (l *line) vendorToken(p int) (readTo int) {
	s := l.s
	v, start, ok := vendorTokenAt(s, p)
	if !ok || v.lead == 0 && is(at(s, p-1), alnum) {
		return p
	}
	least := p + len(v.pattern) + v.min
	end := skipBack(s, skip(s, least, v.body|alnum), least, dot)
	if at(s, start-1) == '\\' { // The lead has taken in the letter of an escape.
		start++
	}
	l.mask(start, end, Vendor)
	return end
}

// vendorTokenAt returns the format whose prefix is at s[p], and where its token begins.
func vendorTokenAt(s string, p int) (v vendorPrefix, start int, ok bool) {
	const maxLead = 64
	for _, v := range vendorsByFirst[s[p]] {
		if !matchesAt(v.pattern, s, p) {
			continue
		}
		start := skipBack(s, p, p-maxLead, v.lead)
		if p-start >= v.minLead && v.hasBodyAt(s, p+len(v.pattern)) {
			return v, start, true
		}
	}
	return vendorPrefix{}, 0, false
}

func matchesAt(p pattern, s string, i int) bool {
	if len(s)-i < len(p) {
		return false
	}
	for k := range p {
		if !p[k].Has(s[i+k]) {
			return false
		}
	}
	return true
}

func (f *vendorFormat) hasBodyAt(s string, start int) bool {
	end := skipAtMost(s, start, f.min, f.body)
	body := s[start:end]
	switch {
	case len(body) < f.min, f.exact && is(at(s, end), alnum):
		return false
	case f.mixed:
		const sampleLen = 128
		body = s[start:skipAtMost(s, end, sampleLen, f.body)]
		return has(body, uppercase) && has(body, lowercase) && (has(body, digit) || hasRandomCase(body))
	}
	// A name such as hf_models_are_here has the shape, but not the variety.
	return f.body&(underscore|hyphen) == 0 || has(body, digit|uppercase)
}
