package scan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/valueset"
)

// findValues masks the known values in text.
func (sc *Scanner) findValues(text string, in scope) {
	if len(text) < valueset.MinLen || sc.Local == nil && sc.Values.Empty() {
		return
	}
	sc.spans = sc.Local.Append(sc.Values.Append(sc.spans[:0], text), text)
	sc.fit(text, in, Value)
}

// fit masks sc.spans, which were found with no regard for syntax, in a way that
// leaves the quotes, escapes and punctuation of JSON as they are.
func (sc *Scanner) fit(text string, in scope, d Detector) {
	if len(sc.spans) == 0 {
		return
	}
	slices.SortFunc(sc.spans, func(a, b valueset.Span) int { return cmp.Compare(a.Start, b.Start) })
	l := sc.enter(in, text, 0, 0)
	defer sc.leave(l)
	lineStart, lineEnd, done := 0, -1, 0
	for i := 0; i < len(sc.spans); i++ {
		span := sc.spans[i]
		for ; i+1 < len(sc.spans) && sc.spans[i+1].Start < span.End; i++ {
			span.End = max(span.End, sc.spans[i+1].End)
		}
		for done = max(done, span.Start); done < span.End; {
			if done > lineEnd {
				lineStart, lineEnd = lineEnd+1+strings.LastIndexByte(text[lineEnd+1:done], '\n')+1, index(text, done, '\n')
				l.reset(sc, in, text, lineStart, lineEnd)
			}
			if done-lineStart >= len(l.s) {
				done = lineEnd + 1
				continue
			}
			next, endsString := l.fitPiece(done-lineStart, min(span.End-lineStart, len(l.s)), d)
			done = lineStart + next
			if endsString && d >= Patterns {
				break // .* means the rest of the string, not of the record
			}
		}
	}
}

// fitPiece masks as much of l.s[start:end] as lies in one string or between two.
// It returns where the next piece begins.
func (l *line) fitPiece(start, end int, d Detector) (next int, endsString bool) {
	s := l.s
	if l.covered(s, start, end) {
		return end, false
	}
	if str, ok := l.stringAt(start); ok {
		from, _ := escapeAround(s, start)
		_, to := escapeAround(s, min(end, str.end)-1)
		l.mask(from, min(to, str.end), d)
		return to, to >= str.end
	}
	if !l.isJSON() {
		if from, to, quotes := l.bareNumber(start, end); from < to {
			l.maskAs(from, to, d, quotes)
		}
		return end, false
	}
	if !is(s[start], digit) {
		return start + 1, false
	}
	from, to, quotes := l.bareNumber(start, start+1)
	l.maskAs(from, to, d, quotes)
	return to, false
}

// escapeAround returns the escape that covers s[i], or else that byte.
func escapeAround(s string, i int) (start, end int) {
	for start = i; start >= max(0, i-5); start-- {
		if s[start] == '\\' && !escapedAt(s, start) {
			if _, _, width := unescape(s, start); start+width > i {
				return start, start + width
			}
			break
		}
	}
	return i, i + 1
}
