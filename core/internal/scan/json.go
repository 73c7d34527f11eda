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
	switch {
	case i == len(s):
		l.carry = carry{kind: beforeValue, class: class, column: marginOf(s, true).column}
		return true
	case s[i] == '"':
		return l.jsonString(i, class)
	case s[i] == '{' || s[i] == '[':
		return l.jsonBrackets(i, class)
	}
	end := scalarEnd(s, i)
	isNumber := end > i && is(s[end-1], digit)
	switch {
	case !isNumber || class.Is(keys.Counted):
	case class.Is(keys.Qualified) && Harmless(class, s[i:end]):
	case class.Is(keys.Phone):
		l.phoneValue(i, end, true)
	default:
		l.maskAs(i, end, Key, 1)
		l.markFinal(i)
		l.hide(i, end)
	}
	return end > i
}

// jsonString is jsonValue for the string whose opening quote is at l.s[q].
func (l *line) jsonString(q int, class keyClass) bool {
	s := l.s
	start, end := q+1, nextQuote(s, q+1, '"')
	if !is(at(s, end+1), space|closer|divider) {
		return false
	}
	if class.Is(keys.Phone) {
		l.phoneValue(start, end, false)
	} else if !Harmless(class, s[start:end]) {
		l.maskString(start, end)
		l.markFinal(start)
		l.hide(q, min(end+1, len(s)))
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
	l.texts = l.appendPseudonym(l.texts, l.decodeText(l.s[start:end], escapes))
	e.textEnd = len(l.texts)
}

// jsonBrackets is jsonValue for the object or array that begins at l.s[i].
func (l *line) jsonBrackets(i int, class keyClass) bool {
	s := l.s
	first := at(s, skip(s, i+1, space))
	isGoSlice := s[i] == '[' && first == ']' && is(at(s, i+2), letter) // []string{...}
	if isGoSlice || l.maskEnd(s, i) > i {
		return false
	}
	isReport := class.Is(keys.Counted) && (s[i] == '{' || is(first, digit)) // "tokens": {"in": 3}
	if isReport || class.Is(keys.Vague) {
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
		if !l.inner && onlyJSON(l.s) && l.hasJSONContext() {
			l.shape = jsonLine
		}
	}
	return l.shape == jsonLine
}

// hasJSONContext reports whether the line has JSON's punctuation, is indented, or
// follows a line after which JSON expects a value.
func (l *line) hasJSONContext() bool {
	return oneOf(l.last, "[,:") || is(at(l.s, 0), blank) || strings.ContainsAny(l.s, `[]{}",:`)
}

// onlyJSON reports whether s has only JSON's tokens, with punctuation between any two
// scalars. It does not match brackets, since s can be one line of a longer document.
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
			i = nextQuote(s, i+1, '"') + 1
			afterScalar = true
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
