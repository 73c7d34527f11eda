package scan

import "github.com/belay/belay/core/internal/keys"

// A parser or a validator that rejects a value often quotes it, and names its field
// elsewhere in the message:
//
//	invalid value "..." for flag -password: parse error
//	spec.password: Invalid value: "...": too short
//	read pin: strconv.Atoi: parsing "...": invalid syntax
//
// Such a value is known by the word before its quote.

// rejectionWords stand before a value that an error quotes.
var rejectionWords = newWordSet(`value argument input parsing converting got want expected received string uint8`)

// rejectionReach is how far such a value can begin from its name.
const rejectionReach = 256

// pairRejectedValues masks the values that an error quotes for the name of m. Unlike a reader,
// it does not take the mention, which can have a value of its own too.
func (l *line) pairRejectedValues(m mention) {
	if !m.class.Is(keys.Secret) || m.class.Is(keys.Vague) {
		return
	}
	if open, end, ok := rejectedValueBefore(l.s, m.from); ok {
		l.pairRejected(m.class, open+1, end)
	}
	if beginsErrorAbout(l.s, m) {
		l.pairRejectedAfter(m)
	}
}

// rejectedValueBefore returns the two quotes of the value in `value "..." for flag -name`, where
// the name begins at s[name].
func rejectedValueBefore(s string, name int) (open, end int, ok bool) {
	const link, maxNoun = " for ", len("parameter ")
	noun := skipBack(s, name-1, name-maxNoun, lowercase)
	end = name - len(link) - 1
	if !begins(s, end+1, link) {
		end = noun - len(link) - 1
	}
	if at(s, name-1) != ' ' || !is(at(s, end), quote) || !begins(s, end+1, link) {
		return 0, 0, false
	}
	for open = end - 1; open >= max(0, end-maxReferenceLen); open-- {
		if s[open] == s[end] && followsRejectionWord(s, open) {
			return open, end, true
		}
	}
	return 0, 0, false
}

func followsRejectedValue(s string, name int) bool {
	_, _, ok := rejectedValueBefore(s, name)
	return ok
}

// followsRejectionWord reports whether the quote at s[q] follows `value `, `value: ` or `string (`.
func followsRejectionWord(s string, q int) bool {
	const maxWord = 16
	end := q - 1
	if at(s, end) == '(' {
		end--
	}
	if at(s, end) != ' ' {
		return false
	}
	if at(s, end-1) == ':' {
		end--
	}
	start := skipBack(s, end, end-maxWord, word)
	return rejectionWords.has(s[start:end])
}

// beginsErrorAbout reports whether words follow the name as they do in an error: after a
// colon, after an outcome and a colon, or after the name's own quotes.
func beginsErrorAbout(s string, m mention) bool {
	i := m.to
	if at(s, i) == ' ' {
		end := skipAtMost(s, i+1, 16, letter)
		if m.quoted() {
			return end > i+1
		}
		if !outcomeWords.has(s[i+1 : end]) {
			return false
		}
		i = end
	}
	return begins(s, i, ": ") && is(at(s, i+2), letter)
}

// pairRejectedAfter masks the rejected values from the name of m to the end of its error.
func (l *line) pairRejectedAfter(m mention) {
	s, i := l.s, m.to
	for ; i < min(len(s), m.to+rejectionReach) && !beginsNextError(s, i); i++ {
		isApostrophe := is(at(s, i-1), alnum)
		if !is(s[i], quote) || isApostrophe {
			continue
		}
		end := quoteEnd(s, i)
		if followsRejectionWord(s, i) {
			l.pairRejected(m.class, i+1, end)
		}
		i = end
	}
	l.spend(max(0, i-m.to-rejectionReach))
}

// beginsNextError reports whether a list of errors goes on to another field at s[i].
func beginsNextError(s string, i int) bool {
	if !is(s[i], divider) || at(s, i+1) != ' ' || !startsLabel(s, i+2) {
		return false
	}
	label := s[i+2 : skipAtMost(s, i+2, keys.MaxLen, nameChar)]
	return !rejectionWords.has(label)
}

// pairRejected masks l.s[start:end] if it can be the name's value. An error that wraps another
// may quote something else, so only a secret that people choose can be an ordinary word.
func (l *line) pairRejected(class keyClass, start, end int) {
	value := l.s[start:end]
	isChosen := class.Is(keys.Chosen|keys.Code) && !class.Is(keys.Qualified)
	if LooksLikeSecret(value) || isChosen && !proseWords.has(value) {
		l.pairText(class, start, end, Key)
	}
}
