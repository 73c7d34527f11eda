package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// jsonValue masks the JSON value that follows position i, and reports whether
// there is one.
func (l *line) jsonValue(i int, class keyClass) bool {
	s := l.s
	i = skip(s, i, space)
	if i == len(s) {
		l.carry = carry{kind: beforeValue, class: class, column: marginOf(s, true).column}
		return true
	}
	switch end := scalarEnd(s, i); {
	case s[i] == '"':
		end = nextQuote(s, i+1, '"')
		if after := at(s, end+1); !is(after, space|closer|divider) {
			return false
		}
		if class.Is(keys.Phone) {
			l.phoneValue(i+1, end, false)
		} else if !Innocent(class, s[i+1:end]) {
			l.maskString(i+1, end)
			l.finish(i + 1)
			l.hide(i, min(end+1, len(s)))
		}
	case s[i] == '{' || s[i] == '[':
		return l.jsonBrackets(i, class)
	case end == i:
		return false
	case !is(s[end-1], digit) || class.Is(keys.Counted):
	case class.Is(keys.Qualified) && Innocent(class, s[i:end]):
	case class.Is(keys.Phone):
		l.phoneValue(i, end, true)
	default:
		l.maskAs(i, end, Key, 1)
		l.finish(i)
		l.hide(i, end)
	}
	return true
}

// maskString masks the content of a double-quoted string. A pseudonym is that
// of the decoded value, so that it does not depend on the logger's escaping.
func (l *line) maskString(start, end int) {
	first := len(l.edits)
	l.mask(start, end, Key)
	if len(l.edits) == first || !l.Pseudonymous() || l.depth == maxDepth || !strings.Contains(l.s[start:end], `\`) {
		return
	}
	e := &l.edits[first]
	e.textStart = len(l.texts)
	l.texts = l.appendPseudonym(l.texts, l.undo(l.s[start:end], escapes))
	e.textEnd = len(l.texts)
}

func (l *line) jsonBrackets(i int, class keyClass) bool {
	s := l.s
	first := at(s, skip(s, i+1, space))
	if l.maskEnd(s, i) > i || s[i] == '[' && is(at(s, i+2), letter) && first == ']' {
		return false // a mask, or Go's []string{...}
	}
	if class.Is(keys.Vague) || class.Is(keys.Counted) && (s[i] == '{' || is(first, digit)) {
		return true
	}
	var b brackets
	end := b.read(s, i)
	staysOpen := b.depth > 0 && !b.cut
	if class.Is(keys.Phone) {
		if staysOpen {
			l.objects.push(object{kind: phoneNumbers, column: byBrackets, depth: int32(b.depth - 1)})
		}
		l.phonesIn(i, end, true)
		return l.spend(end - i)
	}
	if staysOpen {
		l.carry = carry{kind: inBrackets, brackets: b, ending: l.ending}
	}
	l.maskAs(i, end, Key, 1)
	l.hide(i, end)
	return true
}

// lineShape caches whether a line is a piece of JSON.
type lineShape uint8

const (
	unread lineShape = iota
	jsonLine
	textLine
)

// isJSON reports whether the line holds nothing but JSON, and more than one bare
// number or word: "4242" alone is more likely text.
func (l *line) isJSON() bool {
	if l.shape == unread {
		l.shape = textLine
		if !l.inner && onlyJSON(l.s) && (oneOf(l.last, "[,:") || is(at(l.s, 0), blank) || strings.ContainsAny(l.s, `[]{}",:`)) {
			l.shape = jsonLine
		}
	}
	return l.shape == jsonLine
}

func onlyJSON(s string) bool {
	for i, afterScalar := 0, false; i < len(s); {
		c := s[i]
		switch end := scalarEnd(s, i); {
		case is(c, blank) || c == '\r':
			i++
		case oneOf(c, "[]{},:"):
			i, afterScalar = i+1, false
		case afterScalar:
			return false
		case c == '"':
			i, afterScalar = nextQuote(s, i+1, '"')+1, true
		case end > i:
			i, afterScalar = end, true
		default:
			return false
		}
	}
	return true
}

// scalarEnd returns the end of the JSON number, true, false or null at s[i], or i.
func scalarEnd(s string, i int) int {
	end := numberEnd(s, i)
	switch {
	case begins(s, i, "true"), begins(s, i, "null"):
		end = i + 4
	case begins(s, i, "false"):
		end = i + 5
	}
	if c := at(s, end); is(c, space) || oneOf(c, ",]}") {
		return end
	}
	return i
}

// numberEnd returns the end of the JSON number at s[i], or i.
func numberEnd(s string, i int) int {
	start := i
	if at(s, i) == '-' {
		i++
	}
	if !is(at(s, i), digit) {
		return start
	}
	i = skip(s, i, digit)
	if at(s, i) == '.' && is(at(s, i+1), digit) {
		i = skip(s, i+1, digit)
	}
	if toLower(at(s, i)) == 'e' {
		exp := i + 1
		if oneOf(at(s, exp), "+-") {
			exp++
		}
		if is(at(s, exp), digit) {
			i = skip(s, exp, digit)
		}
	}
	return i
}

// bareNumber widens s[start:end], digits outside any string, to the JSON number
// that holds them, and says to quote its replacement. Elsewhere it changes nothing.
func (l *line) bareNumber(start, end int) (from, to int, quotes uint8) {
	colon := skipBack(l.s, start, start-8, blank) - 1
	if at(l.s, colon) == ':' && at(l.s, colon-1) == '"' && scalarEnd(l.s, start) == end {
		return start, end, 1
	}
	if !l.isJSON() {
		return start, end, 0
	}
	for start > 0 && (is(l.s[start-1], digit) || oneOf(l.s[start-1], "-+.eE")) {
		start--
	}
	return start, max(end, numberEnd(l.s, start)), 1
}
