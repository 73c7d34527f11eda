package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// In a list, a name's value can be the next element:
//
//	["deploy", "--password", "..."]
//	[("host", "example.com"), ("x-api-key", "...")]
//	["Host", "example.com", "X-Api-Key", "..."]
//
// But ["username", "password", "email"] is only a list of names. So the next
// element is masked after a flag, in a pair inside a list of pairs, or when it
// looks like a secret.

// listState says what is known about the element after a name.
type listState uint8

const (
	inFlatList listState = iota
	inPair
	afterFlag
)

// readList reads a mention that is an element of a list.
func (l *line) readList(m mention) bool {
	s := l.s
	state := inFlatList
	if m.name[0] == '-' {
		state = afterFlag
	}
	if m.class.Is(keys.Vague) || state == afterFlag && !l.on.Has(Command) || !isNameLike(m.name) {
		return false
	}
	next := m.to
	if at(s, next) == ',' {
		next++
	}
	next = skipAtMost(s, next, maxGap, blank)
	if next == len(s) {
		return l.awaitElement(m, state)
	}
	before := skipBack(s, m.from, m.from-maxGap, blank)
	followsElement := is(at(s, before-1), opener|quote) || at(s, before-1) == ',' || before == 0
	if next == m.to || !followsElement || !m.quoted() && at(s, m.to) != ',' {
		return false
	}
	end := elementEnd(s, next)
	l.spend(end - next)
	if m.quoted() && !is(at(s, next+quotePrefix(s, next)), quote|opener|digit) {
		return false
	}
	if state == inFlatList && isNestedList(s, before-1) && is(at(s, skipAtMost(s, end, maxGap, blank)), closer) {
		state = inPair
	}
	l.pairElement(m.class, state, next, end)
	return true
}

// isNestedList reports whether s[i] opens a list that is an element of another.
func isNestedList(s string, i int) bool {
	if !is(at(s, i), opener) {
		return false
	}
	i = skipBack(s, i, i-maxGap, blank)
	if at(s, i-1) == ',' {
		i--
	}
	return is(at(s, i-1), opener|closer)
}

// elementEnd returns the end of the string, list or bare word at s[i].
func elementEnd(s string, i int) int {
	if q := i + quotePrefix(s, i); is(at(s, q), quote) {
		return min(nextQuote(s, q+1, s[q])+1, len(s))
	}
	if is(s[i], opener) {
		return new(brackets).read(s, i)
	}
	for i < len(s) && s[i] != ',' && !is(s[i], space|closer|quote) {
		i++
	}
	return i
}

// awaitElement handles an element that ends its line, in indented JSON or YAML.
func (l *line) awaitElement(m mention, state listState) bool {
	margin, ok := l.startsLine(m.from)
	hasComma := at(l.s, m.to) == ','
	if !hasComma && (!ok || !margin.isItem()) {
		return false
	}
	isFirstOfItem := ok && margin.item-margin.first >= len("- - ")
	if state == inFlatList && isFirstOfItem {
		state = inPair
	}
	l.carry = carry{kind: beforeElement, class: m.class, element: state, column: anyColumn}
	if !hasComma {
		l.carry.column = margin.column
	}
	return true
}

func (l *line) resumeList(open carry, m margin) {
	s := l.s
	value := skipTypes(s, m.first)
	switch {
	case m.item == len(s):
	case open.column != anyColumn:
		if m.isItem() && m.column == open.column {
			l.yamlElement(open, m)
		}
	case is(at(s, value+quotePrefix(s, value)), quote):
		l.pairElement(open.class, open.element, value, elementEnd(s, value))
	}
}

func (l *line) yamlElement(open carry, m margin) {
	if !isBlockScalar(l.s[m.item:]) {
		l.pairElement(open.class, open.element, m.item, len(l.s))
	} else if open.element != inFlatList {
		l.carry = carry{kind: inIndented, column: m.indent}
	}
}

// pairElement masks the element l.s[start:end] if it is the value of the one before.
func (l *line) pairElement(class keyClass, state listState, start, end int) {
	s := l.s
	if start < end && s[start] == '[' && l.maskEnd(s, start) == start { // ("Cookie", ["a=b"])
		start = skipAtMost(s, start+1, maxGap, blank)
		if start >= end || !is(s[start], quote) {
			return
		}
		end = elementEnd(s, start)
	}
	if start >= end || is(s[start], opener) || at(s, skipAtMost(s, end, maxGap, blank)) == ':' {
		return
	}
	text := strings.Trim(s[start+quotePrefix(s, start):end], "\"'`")
	detector := Key
	var isValue bool
	switch {
	case state == afterFlag:
		isValue = at(text, 0) != '-' && !class.Is(keys.Phone)
		detector = Command
	case class.Is(keys.Phone):
		isValue = countDigits(text) >= minLocalDigits && !has(text, letter)
	case state == inPair:
		isValue = !outcomeWords.has(text) && !commonNames.has(text) && !l.Keys.Class(text).Is(keys.Sensitive) || looksLikeValue(class, text)
	default:
		isValue = looksLikeValue(class, text)
	}
	if isValue {
		l.pairLiteral(class, start, end, detector)
	}
}

// commonNames stand beside "password" in lists of columns and fields.
var commonNames = newWordSet(`user username login email name id role salt text string varchar asc desc`)

// looksLikeValue reports whether text could be the value of a name of this
// class, and could not be another name.
func looksLikeValue(class keyClass, text string) bool {
	switch {
	case class.Is(keys.Header) && (schemeEnd(text, 0) > 0 || strings.Contains(text, "=")):
		return true
	case class.Is(keys.Grouped|keys.Code|keys.Chosen) && all(text, digit):
		return len(text) >= 6 || class.Is(keys.Code) && len(text) >= 3
	}
	return LooksLikeSecret(text) && !isIdentifier(text)
}
