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
	sc.maskSpans(text, in, Value)
}

// maskSpans masks sc.spans, which were found with no regard for syntax, in a way that
// leaves the quotes, escapes and punctuation of JSON as they are. It cuts each span into
// pieces that lie within one line, and within one string or between two.
func (sc *Scanner) maskSpans(text string, in scope, d Detector) {
	if len(sc.spans) == 0 {
		return
	}
	l := sc.enter(in, text, 0, 0)
	defer sc.leave(l)
	lineStart, lineEnd := 0, -1
	done := 0 // Everything before this position has been dealt with.
	for _, span := range joinOverlapping(sc.spans) {
		for done = max(done, span.Start); done < span.End; {
			if done > lineEnd {
				unread := lineEnd + 1
				lineStart = unread + strings.LastIndexByte(text[unread:done], '\n') + 1
				lineEnd = index(text, done, '\n')
				l.reset(sc, in, text, lineStart, lineEnd)
			}
			if done-lineStart >= len(l.s) { // It is in the line's ending.
				done = lineEnd + 1
				continue
			}
			next, endsString := l.maskPiece(done-lineStart, min(span.End-lineStart, len(l.s)), d)
			done = lineStart + next
			if endsString && d >= Patterns {
				break // .* means the rest of the string, not of the record
			}
		}
	}
}

// joinOverlapping sorts one or more spans and joins those that overlap, in place.
func joinOverlapping(spans []valueset.Span) []valueset.Span {
	slices.SortFunc(spans, func(a, b valueset.Span) int { return cmp.Compare(a.Start, b.Start) })
	joined := spans[:1]
	for _, span := range spans[1:] {
		last := &joined[len(joined)-1]
		if span.Start < last.End {
			last.End = max(last.End, span.End)
		} else {
			joined = append(joined, span)
		}
	}
	return joined
}

// maskPiece masks as much of l.s[start:end] as lies in one string or between two.
// It returns where the next piece begins.
func (l *line) maskPiece(start, end int, d Detector) (next int, endsString bool) {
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
