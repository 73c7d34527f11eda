package scan

import (
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// In a sentence nothing marks the value, so the word after the name is masked only
// if it looks like a secret:
//
//	password Zx81vv93
//	the admin password is Zx81vv93
//	Incorrect API key provided: Zx81vv93
//	password for ada: Zx81vv93
//	password[Zx81vv93]
//	| password | Zx81vv93 |

// linkWords can stand between a name and its value.
var linkWords = newWordSet(`is was are now set to as changed reset updated provided given supplied received used
	entered sent generated created issued value has been will be`)

// readSentence reads a mention in prose.
func (l *line) readSentence(m mention) bool {
	s := l.s
	if m.class.Is(keys.Vague|keys.Qualified|keys.Generated) || s[m.end-1] == '.' || m.quoted() && l.isJSON() {
		return false
	}
	if strings.EqualFold(m.name, "bearer") && is(at(s, m.to), blank) {
		return false // The scheme detector decides on it.
	}
	start, end, ok := valueInSentence(s, m.start, m.to, m.class)
	if ok {
		l.pairText(m.class, start, end, Key)
	} else if m.class.Is(keys.Code) {
		l.codeBefore(m.start)
	}
	return ok
}

// codeLinks follow a one-time code that begins its message.
var codeLinks = []string{" is your ", "是您的", "是你的", "为您的", "为你的", "（"}

// codeBefore masks the digits in "482913 is your verification code", where the name
// is at l.s[name].
func (l *line) codeBefore(name int) {
	const reach = 48
	s := l.s
	end := backTo(s, name, name-reach, digit)
	start := skipBack(s, end, end-9, digit)
	isCode := end-start >= 4 && end-start <= 8 && !is(at(s, start-1), word)
	if isCode && slices.ContainsFunc(codeLinks, func(link string) bool { return begins(s, end, link) }) {
		l.pairText(keys.Secret, start, end, Key)
	}
}

// valueInSentence returns the value that follows the name s[name:i], if one does.
func valueInSentence(s string, name, i int, class keyClass) (start, end int, ok bool) {
	if closing, isBracket := closingMark(s, i); isBracket && !is(s[i], quote) { // password[x]
		start = i + len(closing)
		end, ok = enclosedEnd(s, start, closing)
		isSure := s[i] != '(' && class.Is(keys.Chosen) && end-start >= 4 && !has(s[start:end], quote|blank) && has(s[start:end], digit)
		return start, end, ok && (isSure || isValueWord(s[name:i], s[start:end], class, false))
	}
	start, linked := skipLinkWords(s, i)
	if start == i {
		return 0, 0, false
	}
	if closing, isEnclosed := closingMark(s, start); isEnclosed {
		start += len(closing)
		end, ok = enclosedEnd(s, start, closing)
	} else {
		end = sentenceWordEnd(s, start)
		ok = true
	}
	return start, end, ok && isValueWord(s[name:i], s[start:end], class, linked)
}

// skipLinkWords returns where a value can begin after the name that ends at i, and
// whether any word links the two. It returns i if no blank or arrow follows.
func skipLinkWords(s string, i int) (start int, linked bool) {
	const maxWords = 6
	start = skipAtMost(s, i, 4, blank)
	if bar := skipAtMost(s, i, maxGap, blank); begins(s, bar, "| ") || begins(s, bar, "│ ") { // the next cell of a table
		return skipAtMost(s, index(s, bar, ' '), maxGap, blank), false
	}
	if start == i {
		return i, false
	}
	for range maxWords {
		end := skipAtMost(s, start, 12, letter)
		switch w := s[start:end]; {
		case begins(s, start, "-> "), begins(s, start, "- "):
			end = index(s, start, ' ')
		case noteEnd(s, start) > start:
			end = noteEnd(s, start)
		case w == "for" || w == "of":
			end = ownerEnd(s, end)
			if end < 0 {
				return i, false
			}
		case !linkWords.has(w):
			return start, linked
		}
		if at(s, end) == ':' {
			end++
		} else if !is(at(s, end), blank) {
			return start, linked
		}
		start = skipAtMost(s, end, 4, blank)
		linked = true
	}
	return start, linked
}

// noteEnd returns the position of the colon after a note such as "(production):" at s[i], or i.
func noteEnd(s string, i int) int {
	const maxNote = 32
	if at(s, i) != '(' {
		return i
	}
	end := skipAtMost(s, i+1, maxNote, word|blank|hyphen)
	if !begins(s, end, "): ") {
		return i
	}
	return end + 1
}

// ownerEnd returns the end of whose secret it is, after "for" at s[i], if a colon
// or a verb follows within two words. Otherwise it returns -1.
func ownerEnd(s string, i int) int {
	for range 2 {
		if at(s, i) != ' ' {
			break
		}
		i = untilAtMost(s, i+1, keys.MaxLen, space)
		if s[i-1] == ':' {
			return i - 1
		}
		if begins(s, i, " is ") || begins(s, i, " to ") || begins(s, i, " set ") || begins(s, i, " was ") {
			return i
		}
	}
	return -1
}

// maxWordLen bounds how far a word is read to judge it.
const maxWordLen = 4 << 10

// enclosedEnd returns the position of the closing mark, if it is near.
func enclosedEnd(s string, start int, closing string) (int, bool) {
	n := strings.Index(s[start:min(len(s), start+maxReferenceLen)], closing)
	return start + max(n, 0), n > 0
}

// sentenceWordEnd returns the end of the word at s[start], without the
// punctuation of the sentence.
func sentenceWordEnd(s string, start int) int {
	limit := min(len(s), start+maxWordLen)
	end := until(s[:limit], start, space|nonASCII)
	for end > start && end < limit && isAccentedLetter(s, end) {
		end = until(s[:limit], min(end+2, limit), space|nonASCII)
	}
	for i := start; i < end; i++ {
		if s[i] == '"' || is(s[i], quote) && is(at(s, i+1), divider|closer) {
			end = i
		}
	}
	for end > start && (is(s[end-1], closer|divider|quote) || oneOf(s[end-1], `.:\`)) {
		end--
	}
	return end
}

// isAccentedLetter reports whether a Latin letter such as ü or ł, of two bytes, is at s[i].
func isAccentedLetter(s string, i int) bool {
	return 0xc3 <= s[i] && s[i] <= 0xc5 && is(at(s, i+1), nonASCII)
}

// isValueWord reports whether text, which follows name in a sentence, is its value.
func isValueWord(name, text string, class keyClass, linked bool) bool {
	digits := skip(text, 0, digit)
	switch {
	case text == "":
		return false
	case class.Is(keys.Phone):
		return countDigits(text) >= 10 && all(text, digit|hyphen) && !isDate(text, 0)
	case digits == len(text) && class.Is(keys.Code):
		return digits >= 4 && digits <= 8
	case digits == len(text):
		isLongEnough := digits >= 6 || linked && digits >= 4
		return isLongEnough && class.Is(keys.Chosen|keys.Grouped) && !namesResource(name)
	case !LooksLikeSecret(text) || oneOf(text[0], "-/<{[(") || isFieldOrCall(text):
		return false
	case text[0] == '*' && (has(text, dot) || at(text, 1) == '*'): // a Go type, or stars that hide a value
		return false
	case namesResource(name) && !linked:
		// Kubernetes and vaults name their secrets: secret default/db-creds-2.
		return has(text, uppercase) && !isIdentifier(text) || !strings.ContainsAny(text, "-/_.")
	}
	return class.Is(keys.Chosen) || !isIdentifier(text)
}

func namesResource(name string) bool {
	return beginsFold(name, len(name)-len("secret"), "secret") || beginsFold(name, len(name)-len("secrets"), "secrets")
}

// isFieldOrCall reports whether text begins like user=ada, Kind:3 or parse(x).
func isFieldOrCall(text string) bool {
	end := skip(text, 0, letter|underscore|dot|hyphen)
	return end > 0 && end < len(text)-2 && oneOf(text[end], "=:([{")
}
