package scan

import "strings"

// maxLongStringLines is how many lines of a long string or a heredoc are masked
// while its end is not seen.
const maxLongStringLines = 200

// longString masks the string in triple quotes that begins at l.s[q].
func (l *line) longString(q int) {
	s, start := l.s, q+3
	if n := strings.Index(s[start:], s[q:start]); n >= 0 {
		l.mask(start, start+n, Key)
		l.hide(q, start+n+3)
		return
	}
	if s[start:] != `\` {
		l.mask(start, len(s), Key)
	}
	l.hide(q, len(s))
	l.carry = carry{kind: inLongString, quote: s[q]}
}

func (l *line) resumeLongString(open carry, m margin) {
	s, closing := l.s, `"""`
	if open.quote == '\'' {
		closing = `'''`
	}
	if end := strings.LastIndex(s, closing); end >= m.first {
		l.mask(m.first, end, Key)
		l.hide(0, end+len(closing))
		return
	}
	open.lines++
	if !open.begun && l.Masked(s[m.first:]) {
		// The rest was dropped with it, so only the closing quotes can follow.
		open.begun, open.lines = true, maxLongStringLines
		l.carry = open
		return
	}
	if open.lines <= maxLongStringLines && (l.framed || !startsRecord(s)) {
		l.maskLineOfValue(open, m.first, Key)
	}
}

// isHeredocStart reports whether value is like <<EOT or <<-EOT, with which Terraform and
// shells begin a text that ends at a line with that word.
func isHeredocStart(value string) bool {
	const maxWord = 16
	terminator, ok := strings.CutPrefix(value, "<<")
	terminator = strings.TrimPrefix(terminator, "-")
	return ok && terminator != "" && len(terminator) <= maxWord && all(terminator, uppercase|underscore)
}

func (l *line) resumeHeredoc(open carry, m margin) {
	text := strings.TrimSuffix(l.s[m.first:], ",")
	isTerminator := all(text, uppercase|underscore) && hashLabel(text) == open.terminator
	open.lines++
	if !isTerminator && open.lines <= maxLongStringLines && !startsRecord(l.s[m.first-m.indent:]) {
		l.maskLineOfValue(open, m.first, Key)
	}
}

// startsRecord reports whether a line plainly begins a new log record.
func startsRecord(s string) bool {
	return timestampEnd(s, 0) > 0 || begins(s, 0, "time=") || begins(s, 0, "level=") ||
		begins(s, 0, `{"time":`) || begins(s, 0, `{"level":`)
}
