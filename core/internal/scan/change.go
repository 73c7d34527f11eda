package scan

import "github.com/belay/belay/core/internal/keys"

// A diff or an audit record gives one name two values, and both are secrets:
//
//	~ password = "..." -> "..."
//	password changed from "..." to "..."

// changeArrows stand between an old value and a new one.
var changeArrows = []string{" -> ", " => ", " → ", " != "}

// pairNewValue masks the second value of a change, if the first ends at l.s[i].
func (l *line) pairNewValue(class keyClass, i int) {
	if at(l.s, i) != ' ' {
		return
	}
	for _, arrow := range changeArrows {
		if begins(l.s, i, arrow) {
			l.pairChanged(class, i+len(arrow))
		}
	}
}

var changeVerbs = newWordSet(`changed updated rotated reset`)

// oldValueStart returns the position after " changed from " or " was changed from ", if
// that is at s[i].
func oldValueStart(s string, i int) (int, bool) {
	const auxiliary, preposition = " was", " from "
	if begins(s, i, auxiliary) {
		i += len(auxiliary)
	}
	if at(s, i) != ' ' {
		return 0, false
	}
	end := skipAtMost(s, i+1, 8, letter)
	return end + len(preposition), begins(s, end, preposition) && changeVerbs.has(s[i+1:end])
}

// readChange reads a mention in a sentence that gives its old and its new value.
func (l *line) readChange(m mention) bool {
	const link = " to "
	start, ok := oldValueStart(l.s, m.to)
	if !ok || m.class.Is(keys.Vague) {
		return false
	}
	end := changedValueEnd(l.s, start)
	if !l.spend(end-start) || !begins(l.s, end, link) {
		return false
	}
	l.pairChanged(m.class, start)
	l.pairChanged(m.class, end+len(link))
	return true
}

// changedValueEnd returns the end of the string or the word at s[start].
func changedValueEnd(s string, start int) int {
	if is(at(s, start), quote) {
		return min(len(s), quoteEnd(s, start)+1)
	}
	if at(s, start) == '[' { // a mask, whose bracket is not the sentence's
		return untilAtMost(s, start, maxWordLen, space)
	}
	return sentenceWordEnd(s, start)
}

// pairChanged masks the value at l.s[start]. With no quotes, it must look like a secret,
// since an arrow also leads to a status or an address.
func (l *line) pairChanged(class keyClass, start int) {
	s := l.s
	end := changedValueEnd(s, start)
	l.spend(end - start)
	if is(at(s, start), quote) || isValueWord("", s[start:end], class, false) {
		l.pairLiteral(class, start, end, Key)
	}
}
