package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// maxPartLines is how many lines of one part of a multipart body are masked while
// no boundary is seen.
const maxPartLines = 200

// readPartHeader reads the name in `Content-Disposition: form-data; name="password"`.
// The value is the body of that part, which begins after an empty line.
func (l *line) readPartHeader(m mention) bool {
	s := l.s
	label := m.from - len("name=")
	if !beginsFold(s, label, "name=") || is(at(s, label-1), letter) {
		return false
	}
	const reach = 320 // A file's name can come first.
	if !strings.Contains(s[max(0, label-reach):label], "form-data;") {
		return false
	}
	l.carry = carry{kind: inPartHeaders, class: m.class}
	return true
}

func (l *line) resumePart(open carry, m margin) {
	s := l.s
	isBlank := m.first == len(s)
	open.lines++
	if open.lines > maxPartLines || !l.framed && startsRecord(s) && open.begun {
		return
	}
	switch {
	case open.kind == inPartHeaders && isBlank:
		open.kind = inPartBody
		l.carry = open
	case open.kind == inPartHeaders:
		if _, isHeader := yamlMember(s, m.first); isHeader {
			l.carry = open
		}
	case isBlank:
		l.carry = open
	case begins(s, m.first, "--") && !begins(s, m.first, pemBegin) && !begins(s, m.first, pemEnd): // the boundary
	case !open.begun && l.Masked(s[m.first:]): // The rest was dropped with it.
	case open.class.Is(keys.Phone | keys.Vague | keys.Counted):
		l.pairLiteral(open.class, m.first, len(s), Key)
	default:
		l.maskLineOfValue(open, m.first, Key)
	}
}
