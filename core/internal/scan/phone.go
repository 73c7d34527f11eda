package scan

import (
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// Phone is the detector of phone numbers.
var Phone = newDetector("phone", onByDefault)

// PhoneDigits is how many digits stay readable at each end of a phone number.
type PhoneDigits struct{ First, Last int }

var internationalPhoneMatcher = matcher{
	detector: Phone,
	triggers: func(*Engine) []trigger {
		number := append(pattern{prefilter.Range('1', '9').Or(prefilter.Of("("))},
			slices.Repeat(pattern{set(digit).Or(prefilter.Of(phoneSeparators))}, 6)...)
		return append(notAfter(alnum, slices.Concat(prefilter.Exact("+"), number)), anywhere(prefilter.Exact(widePlus))...)
	},
	match: func(l *line, p int) int {
		l.internationalPhone(p)
		return p
	},
}

const (
	phoneSeparators = " -.()"
	maxPhoneDigits  = 15
	// A number with no + must be under a phone-like key, and can be shorter.
	minPhoneDigits, minLocalDigits = 8, 7
	// minShortDigits is the least that counts as a number and not as a flag: mobile=1.
	minShortDigits = 3
	// minHiddenDigits is how many digits are hidden, whatever the user asks to see.
	minHiddenDigits = 4
)

// phoneEnd returns the end of the groups of digits that begin at s[i], and the
// number of digits in them. It stops before a group that cannot belong.
func phoneEnd(s string, i int) (end, digits int) {
	end = i
	for {
		group := end
		for group < end+2 && oneOf(at(s, group), phoneSeparators) {
			group++
		}
		groupEnd := skipAtMost(s, group, 2*maxPhoneDigits, digit)
		length := groupEnd - group
		if length == 0 || digits+length > maxPhoneDigits || begins(s, end, "  ") {
			return end, digits
		}
		next := at(s, groupEnd)
		isTime := next == ':' && is(at(s, groupEnd+1), digit)
		beginsWord := is(next, word) && next != 'x' // An x begins an extension.
		if isTime || beginsWord || isDate(s, group) {
			return end, digits
		}
		end = groupEnd
		digits += length
	}
}

// isDate reports whether a date such as 2026-03-01 is at s[i].
func isDate(s string, i int) bool {
	if at(s, i+4) != '-' || at(s, i+7) != '-' {
		return false
	}
	isYear := begins(s, i, "19") || begins(s, i, "20")
	isMonth := oneOf(s[i+5], "01")
	isDay := skipAtMost(s, i+8, 3, digit) == i+10
	return isYear && isMonth && isDay
}

// starPhone hides the middle digits of a number.
func (l *line) starPhone(start, end, digits int, quotes uint8) {
	first, last := l.phoneDigits.First, l.phoneDigits.Last
	for first+last > max(0, digits-minHiddenDigits) {
		if first >= last {
			first--
		} else {
			last--
		}
	}
	l.star(start, end, first, last, Phone, quotes)
}

// isZoneOffset reports whether the + at s[p] follows a time of day and begins a
// time zone, as in "21:00:57 +1100 2026".
func isZoneOffset(s string, p int) bool {
	end := skipAtMost(s, p+1, 5, digit)
	if end != p+5 || s[p+1:p+3] > "14" || !slices.Contains([]string{"00", "30", "45"}, s[p+3:end]) {
		return false
	}
	clock := skipBack(s, p-1, p-20, digit|dot)
	zone := skipBack(s, p-1, p-6, uppercase)
	followsTime := clock < p-1 && at(s, clock-1) == ':'
	followsZoneName := p-1-zone >= len("UTC") && at(s, zone-len(":57 ")) == ':'
	return at(s, p-1) == ' ' && (followsTime || followsZoneName)
}

// internationalPhone handles a + that may begin a phone number.
func (l *line) internationalPhone(p int) {
	s := l.s
	number := p + 1
	if begins(s, p, widePlus) {
		number = p + len(widePlus)
	} else if s[p] != '+' || is(at(s, p-1), word|closer) || at(s, p-1) == '+' || isZoneOffset(s, p) {
		return
	}
	first := number
	if at(s, first) == '(' {
		first++
	}
	if !is(at(s, first), digit) || s[first] == '0' {
		return
	}
	end, digits := phoneEnd(s, number)
	if digits >= minPhoneDigits && !isDecimal(s, first, end) {
		l.starPhone(number, end, digits, 0)
	}
}

// isDecimal reports whether the digits from s[start] to s[end] are a number with a
// fraction. One dot makes +1200.50, and several make +1.415.555.0132.
func isDecimal(s string, start, end int) bool {
	point := skip(s[:end], start, digit)
	switch {
	case at(s, point) != '.':
		return false
	case point == end:
		return is(at(s, end+1), digit)
	}
	return at(s[:end], skip(s, point+1, digit)) != '.'
}

// phoneField handles the value at l.s[v] of a phone-like name, outside JSON.
func (l *line) phoneField(v int) {
	s := l.s
	switch {
	case v < l.phonesTo:
	case is(s[v], quote):
		l.phonesTo = quoteEnd(s, v)
		l.phoneValue(v+1, l.phonesTo, false)
	case s[v] == '[' || s[v] == '{':
		l.phonesTo = new(brackets).read(s, v)
		l.phonesIn(v, l.phonesTo, false)
	case s[v] == '+':
		l.barePhone(v + 1)
	default:
		l.barePhone(v)
	}
}

// barePhone masks the number at l.s[start], which is a value with no quotes.
func (l *line) barePhone(start int) {
	s := l.s
	if !is(at(s, start), digit) && at(s, start) != '(' {
		return
	}
	end := l.localPhone(s, start, false)
	// After a blank, a short number can also be the first word of a message.
	isWholeValue := is(at(s, end), space|divider|closer|quote|nonASCII) && at(s, start-1) != ' '
	if isWholeValue || end == len(s) {
		l.shortPhone(start, end, 0)
	}
}

// phoneValue masks l.s[start:end], which is the whole value of a phone-like name.
// If that is a number in JSON, it becomes a string.
func (l *line) phoneValue(start, end int, isJSON bool) {
	var quotes uint8
	if isJSON {
		quotes = 1
	}
	if !l.shortPhone(start, end, quotes) {
		l.phonesIn(start, end, isJSON)
	}
}

// shortPhone masks a number that is too short to show a part of, and reports
// whether l.s[start:end] is one.
func (l *line) shortPhone(start, end int, quotes uint8) bool {
	const maxLen = 16
	text := l.s[start:end]
	isStarred := at(l.s, start-1) == '*' || at(l.s, end) == '*'
	if len(text) > maxLen || isStarred || strings.Trim(text, "0123456789+"+phoneSeparators) != "" {
		return false
	}
	digits := countDigits(text)
	if digits < minShortDigits || digits >= minLocalDigits {
		return false
	}
	l.maskAs(start, end, Phone, quotes)
	return true
}

// followsIDLabel reports whether the value at s[i] is that of a member such as "id".
func followsIDLabel(s string, i int) bool {
	if is(at(s, i-1), quote) {
		i--
	}
	m, ok := memberBefore(s, i)
	return ok && NamesID(m.label(s))
}

// phonesIn stars every long number in l.s[start:end]. If that is JSON, a number
// outside a string becomes a string.
func (l *line) phonesIn(start, end int, isJSON bool) {
	s := l.s[:end]
	inString := false
	for i := start; i < end; {
		switch c := s[i]; {
		case c == '\\':
			_, _, width := unescape(s, i)
			i += max(width, 1)
		case c == '"':
			i, inString = i+1, !inString
		case l.maskEnd(s, i) > i:
			i = l.maskEnd(s, i)
		case is(c, digit|hyphen) && i > start && followsIDLabel(s[start:], i-start):
			i = max(skip(s, i, base64URL|dot), numberEnd(s, i))
		case isJSON && !inString && numberEnd(s, i) > i:
			next := numberEnd(s, i)
			if digits := countDigits(s[i:next]); digits >= minLocalDigits {
				l.starPhone(i, next, digits, 1)
			}
			i = next
		case is(c, digit):
			i = l.localPhone(s, i, true)
		default:
			i++
		}
	}
}

// localPhone stars the number at s[i] if it is long enough, and returns its end.
func (l *line) localPhone(s string, i int, anyLength bool) int {
	end, digits := phoneEnd(s, i)
	if run := skip(s, i, digit); digits == 0 && (anyLength || !is(at(s, run), word)) {
		end, digits = run, run-i
	}
	if digits >= minLocalDigits {
		l.starPhone(i, end, digits, 0)
	}
	return end
}

// PhonesIn looks through the value of a phone-like field, as Scan does.
func (sc *Scanner) PhonesIn(text string) bool {
	sc.Scan("", text, Hit{})
	l := sc.enter(scope{unfinished: &sc.open}, text, 0, len(text))
	l.phoneValue(0, len(l.s), false)
	sc.leave(l)
	sc.merge(0)
	return len(sc.edits) > 0
}
