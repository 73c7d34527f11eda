package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// PrivateKey is the detector of the bodies of PEM and PGP private keys.
var PrivateKey = newDetector("private-key", onByDefault)

var privateKeyMatcher = matcher{
	detector: PrivateKey,
	triggers: func(*Engine) []trigger { return anywhere(prefilter.Exact(pemBegin)) },
	match:    (*line).privateKey,
}

const (
	pemBegin = "-----BEGIN "
	pemEnd   = "-----END "
	// minBodyLine is the length from which a run of base64 is taken for a line of
	// the key wherever it stands.
	minBodyLine      = 40
	standardBodyLine = 64
	// maxOtherLines is how many lines in a row, from other programs or of a key's
	// own headers, can stand between two lines of its body.
	maxOtherLines = 8
)

// privateKey masks the body of a private key, keeping the lines around it. The
// body can follow on the same line, or on the next ones.
func (l *line) privateKey(p int) (readTo int) {
	s := l.s
	if !begins(s, p, pemBegin) {
		return p
	}
	label := p + len(pemBegin)
	end := skipAtMost(s, label, 48, uppercase|digit|blank)
	if !begins(s, end, "-----") || !strings.Contains(s[label:end], "PRIVATE KEY") {
		return p
	}
	start := skip(s, end+len("-----"), blank)
	if start == len(s) {
		l.carry = carry{kind: inPEM}
		return start
	}
	if begins(s, start, `\n`) || begins(s, start, `\r`) || l.maskEnd(s, start) > start {
		return start // The decoded form is scanned too.
	}
	end = start
	for end < len(s) && !begins(s, end, "-----") && (is(s[end], base64Std|blank|hyphen) || oneOf(s[end], ":,#")) {
		end++ // rsyslog writes a line break as #012.
	}
	const minBody = 16
	beginsWithBase64 := skip(s, start, base64Std)-start >= minBody
	if end-start >= minBody && (beginsWithBase64 || begins(s, end, pemEnd)) {
		l.mask(start, skipBack(s, end, start, blank), PrivateKey)
		l.hide(start, end)
		return end
	}
	return l.bodyFollows(start)
}

// bodyFollows masks the lines of a key that has begun before l.s[start], where
// they are the elements of a list or have other text between them. It returns the
// end of the key, or of the line.
func (l *line) bodyFollows(start int) int {
	s := l.s
	armour := strings.Index(s[start:], pemEnd)
	if armour < 0 {
		l.carry = carry{kind: inPEM}
		l.maskBodyLines(&l.carry, start, len(s))
		return len(s)
	}
	l.maskBodyLines(&carry{}, start, start+armour)
	return start + armour
}

// resumePrivateKey reads a line after the first of a private key. A line that
// holds only base64 is dropped. In a line with a prefix, as a container runtime
// or syslog adds, the prefix stays.
func (l *line) resumePrivateKey(open carry, m margin) {
	s := l.s
	first := skip(s, 0, space)
	isBare := open.lines == 0 && !open.lead.known && scalarEnd(s, first) == first
	if isBare && (isPEMBody(s[first:]) || l.Masked(s[first:])) {
		l.maskLineOfValue(open, first, PrivateKey)
		return
	}
	if armour := strings.Index(s, pemEnd); armour >= 0 {
		// The last of the body can share a line with the armour.
		if start := skipBack(s, armour, m.first, base64Std); is(at(s, start-1), space) {
			l.mask(start, armour, PrivateKey)
		}
		return
	}
	open.lines++
	if l.maskBodyLines(&open, 0, len(s)) {
		open.lines = 0
	}
	if open.lines <= maxOtherLines {
		l.carry = open
	}
}

// bodyLead is the last bytes before a line of the body, with each digit as 0 and
// no quotes. The last line of a body is short, and is known by having the same.
type bodyLead struct {
	known bool
	bytes [2]byte
}

func leadAt(s string, i int) bodyLead {
	lead := bodyLead{known: true}
	if is(at(s, i-1), quote) {
		i--
	}
	for k := range lead.bytes {
		lead.bytes[k] = at(s, i-1-k)
		if is(lead.bytes[k], digit) {
			lead.bytes[k] = '0'
		}
	}
	return lead
}

// maskBodyLines masks the runs of base64 in l.s[from:to] that are lines of a
// key, and reports whether it found any.
func (l *line) maskBodyLines(open *carry, from, to int) (found bool) {
	s := l.s[:to]
	for i := from; i < to; {
		end := bodyLineEnd(s, i)
		if end == i {
			_, _, width := unit(s, i, escapes|styles)
			i += max(width, 1)
			continue
		}
		text := s[i:end]
		isFull := len(text) == standardBodyLine || len(text) >= minBodyLine && has(text, uppercase) && !isIdentifier(text)
		endsText := is(at(s, end), control|quote) || at(s, end) == '\\' || open.lead.bytes[0] == '='
		isLast := !isFull && len(text)%4 == 0 && open.lead == leadAt(s, i) && endsText && at(s, end+1) != ':'
		if (isFull || isLast) && numberEnd(text, 0) < len(text) && !isAbsent(text) {
			l.mask(i, end, PrivateKey)
			open.lead = leadAt(s, i)
			found = true
		}
		i = end
	}
	return found
}

// bodyLineEnd returns the end of the base64 at s[i], in which JSON can have
// escaped a slash or a plus.
func bodyLineEnd(s string, i int) int {
	start := i
	for {
		switch c := at(s, i); {
		case is(c, alnum|slash) || c == '+':
			i++
		case begins(s, i, `\/`):
			i += len(`\/`)
		case beginsFold(s, i, `\u002b`):
			i += len(`\u002b`)
		case i == start:
			return i
		default:
			return paddingEnd(s, i)
		}
	}
}

// paddingEnd returns the end of the padding of base64 at s[i]. If a value follows the
// sign, as in msg=..., it is no padding.
func paddingEnd(s string, i int) int {
	end := skipAtMost(s, i, 2, equals)
	next := at(s, end)
	beginsString := next == '"' && is(at(s, end+1), alnum)
	if is(next, alnum|slash) || next == '+' || beginsString {
		return i
	}
	return end
}

// isPEMBody reports whether a line is base64 or a header of an encrypted key.
func isPEMBody(s string) bool {
	for _, header := range [...]string{"Proc-Type:", "DEK-Info:", "Version:", "Comment:"} {
		if strings.HasPrefix(s, header) {
			return true
		}
	}
	return skip(s, skip(s, 0, base64Std), blank) == len(s) && strings.IndexByte(strings.TrimRight(s, "= "), '=') < 0
}
