package scan

import (
	"math/bits"
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// quoted is a double-quoted string: its content is s[start:end]. In a line that
// was cut short, end can be the end of the line.
type quoted struct{ start, end int }

// quoteCursor follows the double quotes of a line from left to right.
type quoteCursor struct {
	pos    int  // the quotes before pos are counted
	inside bool // their number is odd
	// last is the string around the latest position asked about, and valid
	// whether its quotes stand where a string's do.
	last  quoted
	valid bool
}

// escapedAt reports whether an odd number of backslashes precedes s[i].
func escapedAt(s string, i int) bool {
	n := i
	for n > 0 && s[n-1] == '\\' {
		n--
	}
	return (i-n)&1 != 0
}

// nextQuote returns the position of the first unescaped q from i on, or len(s).
func nextQuote(s string, i int, q byte) int {
	for i = index(s, i, q); i < len(s) && escapedAt(s, i); {
		i = index(s, i+1, q)
	}
	return i
}

// previousQuote returns the position of the last unescaped double quote before i, or -1.
func previousQuote(s string, i int) int {
	for i = lastQuote(s[:i]); i >= 0 && escapedAt(s, i); {
		i = lastQuote(s[:i])
	}
	return i
}

// lastQuote is strings.LastIndexByte for a double quote, but reads eight bytes a step.
func lastQuote(s string) int {
	for ; len(s) >= wordLen; s = s[:len(s)-wordLen] {
		if marks := markBytes(s[len(s)-wordLen:], '"'); marks != 0 {
			return len(s) - 1 - bits.LeadingZeros64(marks)/8
		}
	}
	return strings.LastIndexByte(s, '"')
}

// countQuotes returns the number of unescaped double quotes in s[from:].
func countQuotes(s string, from int) int {
	n := strings.Count(s[from:], `"`)
	if n == 0 || strings.IndexByte(s[max(0, from-1):], '\\') < 0 {
		return n
	}
	n = 0
	for i := nextQuote(s, from, '"'); i < len(s); i = nextQuote(s, i+1, '"') {
		n++
	}
	return n
}

// stringAt returns the string whose content holds s[p]. Calls must not go back.
//
// In JSON and logfmt the count of quotes decides. Plain text can hold a stray
// one, so the two quotes must also stand where a string's do; otherwise the
// position counts as outside, where the matchers are least limited.
func (l *line) stringAt(p int) (quoted, bool) {
	c, s := &l.quotes, l.s
	if c.last.start <= p && p < c.last.end {
		return c.last, c.valid
	}
	if p < c.pos || s[p] == '"' && !escapedAt(s, p) {
		return quoted{}, false
	}
	if countQuotes(s[:p], c.pos)%2 == 1 {
		c.inside = !c.inside
	}
	c.pos = p
	if !c.inside {
		return quoted{}, false
	}
	c.last = quoted{previousQuote(s, p) + 1, nextQuote(s, p, '"')}
	before, after := at(s, c.last.start-2), at(s, c.last.end+1)
	opensWell := is(before, space|opener) || oneOf(before, "=:,>")
	closesWell := is(after, space|closer) || oneOf(after, ":,;.>=/")
	c.valid = opensWell && closesWell
	return c.last, c.valid
}

func (l *line) inString(p int) bool {
	_, ok := l.stringAt(p)
	return ok
}

// quoted scans a string, and then lets the matchers read what is around it. Its
// first trigger is at p. It returns where the scan goes on.
func (l *line) quoted(str quoted, p int, tags prefilter.Tags) int {
	content := l.s[str.start:str.end]
	before := l.s[:str.start]
	if str.start == 1 {
		before = l.before
	}
	in := l.nestedScope(before)
	in.base, in.inner = l.base+str.start, true
	switch {
	case strings.IndexByte(content, '\\') >= 0:
		content = l.scanDecoded(str.start, str.end, escapes, before)
	case len(l.patterns) > 0:
		l.scanText(content, in, Hit{})
	case len(content) >= minVendorLen || !all(content, letter|underscore):
		inside := l.enter(in, content, 0, len(content))
		inside.scan(p-str.start, tags)
		l.leave(inside)
	}
	// A container runtime can put each line of a private key in a string of its own.
	if l.nested.carry.kind == inPEM && l.carry.kind != inPEM {
		readTo := l.bodyFollows(str.end)
		l.spend(readTo - str.end)
	}
	if str.end == len(l.s) {
		return str.end
	}
	l.quotes = quoteCursor{pos: str.end + 1}
	// A name can be spelled with escapes, and then its trigger was not seen.
	for rest := (tags | tagKey) & l.afterStringTags; rest != 0; rest &= rest - 1 {
		l.matchers[bits.TrailingZeros32(uint32(rest))%maxMatchers].afterString(l, content, str)
	}
	return str.end + 1
}
