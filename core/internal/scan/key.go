package scan

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/prefilter"
)

// Key is the detector of values that are found by their name.
var Key = newDetector("key", onByDefault)

var keyMatcher = matcher{
	detector:    Key,
	triggers:    keyTriggers,
	plausible:   mayBeKey,
	match:       (*line).key,
	afterString: (*line).quotedKey,
}

type keyClass = keys.Class

// maxGap is the most blanks that can stand around a separator.
const maxGap = 64

// field is a sensitive name and its separator, in any syntax but JSON.
type field struct {
	class      keyClass
	start, end int // of the name
	value      int // where the value begins
	colon      bool
	// padded is set when a blank follows the separator, and spaced when one
	// precedes it.
	padded, spaced bool
	// paired is set when a reader has found that this is the value of a name
	// elsewhere, so that it cannot be the rest of a sentence.
	paired bool
}

// setName completes a field that separator has returned.
func (f *field) setName(class keyClass, start, end int) {
	f.class = class
	f.start, f.end = start, end
}

// keyTriggers returns a trigger for each word that the vocabulary is found by.
func keyTriggers(e *Engine) []trigger {
	endsWord, gap := set(lowercase).Not(), set(alnum).Not()
	var list []trigger
	add := func(a keys.Anchor, after ...prefilter.Set) {
		p := append(foldedPattern(a.Word), after...)
		if !a.First || !a.Short() || !is(a.Word[0], lowercase) {
			list = append(list, trigger{Pattern: p})
			return
		}
		// A short word ends many longer ones, so it is worth saying where it can begin.
		capital := slices.Concat(prefilter.Exact(strings.ToUpper(a.Word[:1])), p[1:])
		p[0] = prefilter.Of(a.Word[:1])
		list = append(list, trigger{Pattern: p, NotAfter: set(lowercase)}, trigger{Pattern: capital})
	}
	seen := map[keys.Anchor]bool{}
	for _, a := range e.classifier.Anchors() {
		if seen[a] {
			continue
		}
		seen[a] = true
		switch {
		case has(a.Word+a.Next, nonASCII), a.Next == "" && !a.Short():
			add(a)
		case a.Next == "":
			add(a, endsWord.Or(prefilter.Of("s")))
		default:
			next := prefilter.Fold(a.Next)
			add(a, next...)
			add(a, slices.Concat(pattern{gap}, next)...)
			add(a, slices.Concat(prefilter.Exact("__"), next)...)
		}
	}
	// The other names that readGroup knows are whole words of the vocabulary.
	add(keys.Anchor{Word: "account"}, prefilter.Of(`":=\`))
	return list
}

// noteShortEndings records the last two letters of each word whose trigger needs a
// byte after it.
func (e *Engine) noteShortEndings() {
	if e.allTags&tagKey == 0 {
		return
	}
	for _, a := range e.classifier.Anchors() {
		if !a.Short() || a.Next != "" || len(a.Word) < 2 {
			continue
		}
		last, beforeLast := a.Word[len(a.Word)-1], a.Word[len(a.Word)-2]
		e.shortEndings[beforeLast%32] |= 1 << (last % 32)
		e.shortEndings[last%32] |= 1 << ('s' % 32) // the plural
	}
}

// keyAtEnd returns a trigger for a short word such as "key" that ends s, where
// the prefilter cannot see that it is a whole word. With none, the tags are zero.
func (e *Engine) keyAtEnd(s string, from int) (int, prefilter.Tags) {
	p := len(s) - 2
	if p < max(from, 0) || e.shortEndings[s[p]%32]>>(s[p+1]%32)&1 == 0 {
		return len(s), 0
	}
	// Such a name matters as the value of a member, as an element of a list, or after its value.
	start := skipBack(s, len(s), p-keys.MaxLen, nameChar|slash)
	if start == 0 || start > p || !isValueOrElement(s, start) && !followsRejectedValue(s, start) {
		return len(s), 0
	}
	return p, tagKey
}

// nameEnd returns the end of the run of name characters at s[i].
func nameEnd(s string, i int) int {
	i = skip(s, i, asciiName)
	for i < len(s) && is(s[i], nameChar) && !isWideMark(s, i) {
		i++
	}
	return i
}

// nameStart returns the start, not before floor, of the name that ends at end.
func nameStart(s string, end, floor int) int {
	i := skipBack(s, end, floor, asciiName)
	for i > max(floor, 0) && is(s[i-1], nameChar) && !isWideMark(s, i-wideLen) {
		i--
	}
	return i
}

// mayBeKey reports whether the name that holds s[p] may be sensitive and have a
// value. It turns away cache_key and "Failed password for root". When it cannot
// tell from a few bytes around the name, it says yes, and the matcher decides.
func mayBeKey(e *Engine, s string, p int) bool {
	start, end := skipBack(s, p, p-keys.MaxLen, asciiName), skipAtMost(s, p, keys.MaxLen, asciiName)
	before, after := at(s, start-1), at(s, end)
	touchesOtherScript := is(before|after|s[p], nonASCII)
	if end-start >= keys.MaxLen || before == '\\' || touchesOtherScript {
		return true
	}
	next := min(end+1, len(s))
	following := s[next:skipAtMost(s, next, 16, alnum)]
	if e.classifier.Continues(following) {
		return true
	}
	name := s[start:end]
	class := e.Keys.Class(name)
	switch {
	case e.endsPhrase(s, start, end, class):
		return true
	case !class.Is(keys.Sensitive):
		return mayBePartOfName(s, start, end, class)
	case after == '/':
		return false
	case !isFollowedByProse(s, end, following):
		return true
	}
	// What is left is a sensitive name with no separator, which a reader may know.
	isFlagOrListed := name[0] == '-' || oneOf(before, "<(,")
	if isFlagOrListed || class.Is(keys.Code) || isValueOrElement(s, start) {
		return true
	}
	if _, isChanged := oldValueStart(s, end); isChanged || followsRejectedValue(s, start) {
		return true
	}
	if class.Is(keys.Vague | keys.Qualified | keys.Generated) {
		return false
	}
	_, _, hasValue := valueInSentence(s, start, end, class)
	return hasValue
}

// mayBePartOfName reports whether s[start:end], which is not sensitive by itself, may be
// the heading of a TOML table, or make a sensitive name with its group or its member.
func mayBePartOfName(s string, start, end int, class keyClass) bool {
	name, after := s[start:end], at(s, end)
	mayHeadTable := (after == ']' || is(after, quote)) && has(name, dot)
	namesGroup := class.Is(keys.Lead) && opensGroup(s, end) && isGroupName(name)
	return mayHeadTable || namesGroup || mayBeKeyOfGroup(s, name, start)
}

// isFollowedByProse reports whether the name that ends at s[end] ends a clause, or is
// followed by an ordinary word. That word, if there is one, is given as following.
func isFollowedByProse(s string, end int, following string) bool {
	if after := at(s, end); after != ' ' {
		return after == ';' || is(after, control) || begins(s, end, "): ") // pam_unix(sshd:auth): ...
	}
	next := end + 1 + len(following)
	isPlainWord := following != "" && all(following, letter) && (is(at(s, next), space) || at(s, next) == '.')
	isOperator := sqlOperators.has(following) || following == "IS"
	return isPlainWord && !isOperator && !is(at(s, next+1), quote)
}

// endsPhrase reports whether the words before the name s[start:end] make it
// sensitive, or change its class.
func (e *Engine) endsPhrase(s string, start, end int, class keyClass) bool {
	if !is(at(s, start-2), letter) || !e.classifier.Continues(s[start:skip(s, start, alnum)]) {
		return false
	}
	const maxWord = 16
	for range 2 {
		if is(at(s, start-2), letter) {
			start = skipBack(s, start-1, start-maxWord, letter)
		}
	}
	longer := e.Keys.Class(s[start:end])
	return longer.Is(keys.Sensitive) && (longer^class)&^keys.Plain != 0
}

// isValueOrElement reports whether the name at s[start] can be the value of a member
// such as "name", an element of a list, or the right side of a comparison.
func isValueOrElement(s string, start int) bool {
	start = skipBack(s, start, start-2*keys.MaxLen, nameChar|slash)
	last := skipBack(s, start, start-maxGap, blank) - 1
	if at(s, last) != ':' {
		return oneOf(at(s, last), "=>),-(<") || begins(s, last-1, "*/")
	}
	// An XML tag can have a namespace: <wsse:Password.
	if at(s, skipBack(s, last, last-32, nameChar)-1) == '<' {
		return true
	}
	m := memberAt(s, last)
	if at(s, m.start-1) == '\\' { // The label's first letter may be that of an escape.
		return true
	}
	label := m.label(s)
	return nameLabels.has(lastWord(label)) || strings.EqualFold(label, "kind")
}

// key handles the name that holds l.s[p], outside any string.
func (l *line) key(p int) (readTo int) {
	s := l.s
	end := nameEnd(s, p)
	if end == p || !utf8.RuneStart(s[p]) {
		return p
	}
	if at(s, end) == ']' || s[end-1] == '.' {
		l.readTable()
	}
	if at(s, end) == ' ' { // A phrase can go on: "card number".
		next := nameEnd(s[:min(len(s), end+keys.MaxLen)], end+1)
		if l.classifier.Continues(s[end+1 : next]) {
			if start, class := l.nameEndingAt(next); class.Is(keys.Sensitive) && start < end {
				l.name(class, start, next)
				return next
			}
		}
	}
	start, class := l.nameEndingAt(end)
	if class.Is(keys.Sensitive) {
		l.name(class, start, end)
	}
	if class.Is(keys.Lead) {
		l.readGroup(s[start:end], end)
	}
	if run := nameStart(s, p, p-keys.MaxLen); has(s[run:end], nonASCII) {
		l.readChineseSentence(run, end)
	}
	return end
}

// name handles the sensitive name l.s[start:end], which is in no double quotes.
func (l *line) name(class keyClass, start, end int) {
	s := l.s
	m := mention{class: class, name: s[start:end], start: start, end: end, from: start, to: end}
	if q := at(s, end); is(q, quote) && at(s, start-1) == q {
		m.from, m.to = start-1, end+1
		if at(s, m.from-1) == 'b' || at(s, m.from-1) == 'u' {
			m.from--
		}
	}
	l.pairRejectedValues(m)
	if f, ok := separator(s, end); ok {
		f.setName(class, start, end)
		l.fieldValue(f)
		return
	}
	l.pair(m)
}

// nameEndingAt returns the start and class of the name that ends at end. It takes
// in up to two words before the last if that makes the name sensitive.
func (l *line) nameEndingAt(end int) (start int, class keyClass) {
	s, floor := l.s, max(0, end-keys.MaxLen)
	if l.hiddenTo < end {
		floor = max(floor, l.hiddenTo)
	}
	start = nameStart(s, end, floor)
	class = l.Keys.Class(s[start:end])
	if class.Is(keys.Sensitive|keys.Exempt) || at(s, start-1) != ' ' || !l.classifier.Continues(s[start:end]) {
		return start, class
	}
	for range 2 {
		gap := start - 1
		if gap <= floor || s[gap] != ' ' {
			break
		}
		start = skipBack(s, gap, floor, letter|nonASCII)
		before := at(s, start-1)
		endsLongerWord := oneOf(before, "_/") || is(before, digit)
		isValueOfField := before == '=' && at(s, end) == '=' // kind=api key=7
		if start == gap || endsLongerWord || isValueOfField {
			break
		}
		class = l.Keys.Class(s[start:end])
		if class.Is(keys.Sensitive) {
			return start, class
		}
	}
	return start, 0
}

// separator reads what joins a name that ends at i to its value: the closing
// quote or bracket of the name if it has one, then =, :, => or :=.
func separator(s string, i int) (f field, ok bool) {
	switch c := at(s, i); {
	case is(c, quote):
		i++
	case !is(c, wideLead):
	case begins(s, i, "”"), begins(s, i, "】"), begins(s, i, "）"):
		i += wideLen
	default:
		i = skipWideNote(s, i)
	}
	if at(s, i) == ']' {
		i++
	} else if beginsFold(s, i, "%5d") {
		i += 3
	}
	if begins(s, i, "[]=") {
		i += 2
	}
	sep := skipAtMost(s, i, maxGap, blank)
	f.spaced = sep > i
	switch c, next := at(s, sep), at(s, sep+1); {
	case c == '=' && next == '>', c == ':' && next == '=':
		sep += 2
	case c == '=' && (next != '=' || !f.spaced):
		sep++
	case c == ':' && next != ':' && !begins(s, sep, "://"):
		sep, f.colon = sep+1, true
	case begins(s, sep, wideColon):
		sep += len(wideColon)
		f.colon = true
	case begins(s, sep, wideEquals):
		sep += len(wideEquals)
	default:
		return f, false
	}
	f.value = skipAtMost(s, sep, maxGap, blank)
	f.padded = f.value > sep
	return f, true
}

// quotedKey handles a double-quoted string that may be a name.
func (l *line) quotedKey(name string, str quoted) {
	s := l.s
	class := l.Keys.Class(name[max(0, len(name)-keys.MaxLen):])
	if class.Is(keys.Lead) {
		l.readGroup(name, str.end+1)
	}
	if !class.Is(keys.Sensitive|keys.Exempt) && mayBeKeyOfGroup(s, name, str.start) {
		class = l.classInGroup(name, str.start-1)
	}
	if !class.Is(keys.Sensitive) || strings.Contains(name, "://") {
		return
	}
	next := skip(s, str.end+1, space)
	if at(s, next) == ':' && l.jsonValue(next+1, class) {
		return
	}
	m := mention{class: class, name: name, start: str.start, end: str.end, from: str.start - 1, to: str.end + 1}
	if isNameLike(name) {
		l.pairRejectedValues(m)
	}
	if f, ok := separator(s, str.end+1); ok {
		f.setName(class, str.start, str.end)
		l.fieldValue(f)
		return
	}
	if len(name) <= 4*keys.MaxLen {
		l.pair(m)
	}
	// After a name, a colon is likelier than the rest of a private key that an earlier string began.
	if next == len(s) && (l.carry.kind == closed || l.carry.kind == inPEM && all(name, nameChar)) {
		l.carry = carry{kind: beforeColon, class: class}
	}
}
