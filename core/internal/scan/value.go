package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// fieldValue masks the value of a field in logfmt, a query, a header, YAML, TOML,
// SQL, Go's formatted output or plain text.
//
// It first rules out what only looks like a field. It then offers the value to each
// function that knows a special form, and masks it as a bare word if none takes it.
func (l *line) fieldValue(f field) {
	s := l.s
	if f.colon && f.padded {
		f.value = skipYAMLTag(s, f.value)
	}
	v := f.value
	if l.valueOnNextLine(f) || is(s[v], control) || l.notAField(f) {
		return
	}
	if l.placeholder(f.class, s[f.start:f.end], v) {
		return
	}
	if !f.colon && l.sqlAssignment(f.class, v) {
		return
	}
	if value := skipTypes(s, v); value > v {
		l.typedValue(f, value)
		return
	}
	switch {
	case f.class.Is(keys.Phone):
		l.phoneField(v)
	case f.colon && !f.paired && l.isMessage(f):
	case l.enclosedValue(f):
	case f.class.Is(keys.Generated) && isSignatureParam(s, f): // The signed-url detector decides on it.
	case f.class.Is(keys.Header) && l.headerValue(f):
	case f.class.Is(keys.Counted) && s[v] == '{': // a report, as in tokens={in:3 out:9}
	case f.colon && s[v] == '<' && l.readMessage(f.class, f.start, v):
	default:
		l.bareValue(f)
	}
}

// valueOnNextLine reports whether the field has no value on this line, and notes
// how one may follow.
func (l *line) valueOnNextLine(f field) bool {
	s, rest := l.s, l.s[f.value:]
	isYAML := f.colon && (f.padded || rest == "")
	hasOnlyAnchor := at(rest, 0) == '&' && len(rest) <= keys.MaxLen && all(rest[1:], lowercase|underscore|hyphen)
	switch {
	case isYAML && (rest == "" || begins(rest, 0, "# ")):
		l.openBlock(f.class, f.start)
	case isYAML && hasOnlyAnchor:
		l.openBlock(f.class, f.start)
		return false // It can also be a password.
	case isYAML && isBlockScalar(rest):
		l.carry = carry{kind: inIndented, column: marginOf(s, true).column}
	case rest == "" && strings.HasSuffix(s, "]=>"):
		l.carry = carry{kind: beforeValue, class: f.class, column: anyColumn}
	case rest != "":
		return false
	case !f.colon && f.spaced:
		l.carry = carry{kind: beforeOperand, class: f.class}
	}
	return true
}

// enclosedValue masks a value in quotes of any kind, and reports whether it is one.
func (l *line) enclosedValue(f field) bool {
	s, v := l.s, f.value
	if begins(s, v, `"""`) || begins(s, v, "'''") && f.spaced {
		l.longString(v)
		return true
	}
	if q := v + quotePrefix(s, v); is(at(s, q), quote) {
		if !l.quotedValue(f.class, q) && f.colon {
			l.continueScalar(f)
		}
		return true
	}
	if closing, ok := closingMark(s, v); ok && is(s[v], nonASCII) {
		if end, closed := enclosedEnd(s, v+wideLen, closing); closed {
			l.pairText(f.class, v+wideLen, end, Key)
			l.hide(v, end)
			return true
		}
	}
	return false
}

// continueScalar notes that a YAML value may be folded onto the lines below.
func (l *line) continueScalar(f field) {
	if column := l.columnOf(f.start); column != anyColumn {
		l.carry = blockCarry(keys.Secret, column)
		l.carry.scalarColumn = column
	}
}

// foldedLineLen is the length from which YAML's encoders fold a line.
const foldedLineLen = 76

// bareValue masks a value that has no quotes, and notes whether the next line may go on with it.
func (l *line) bareValue(f field) {
	s, v := l.s, f.value
	l.unclosed = brackets{}
	end := l.bareEnd(v, at(s, f.start-1))
	value := s[v:end]
	isCount := f.class.Is(keys.Counted) && numberEnd(value, 0) == len(value)
	if isCount || isAbsent(value) || Harmless(f.class, value) {
		l.spend(len(value)) // What is not masked is read again.
		return
	}
	end = l.widen(f, end)
	l.mask(v, end, Key)
	isPlainAssignment := !f.colon && !f.padded && !f.class.Is(keys.Header)
	if isPlainAssignment && oneOf(at(s, end), "\x00 &") && !has(s[v:end], quote) {
		l.markFinal(v)
	}
	l.hide(v, end)
	switch {
	case end < len(s):
		l.pairNewValue(f.class, end)
	case isHeredocStart(s[v:]):
		l.carry = carry{kind: inHeredoc, terminator: hashLabel(strings.TrimLeft(s[v:], "<-"))}
	case l.unclosed.depth > 0:
		l.carry = carry{kind: inBrackets, brackets: l.unclosed, ending: l.ending}
	case f.colon && f.padded && end >= foldedLineLen:
		l.continueScalar(f)
	}
}

// quotePrefix returns the length of what Python and SQL put before the quote of a
// string: b'x', E'x', _binary'x'.
func quotePrefix(s string, i int) int {
	end := i + 1
	if at(s, i) == '_' {
		end = skipAtMost(s, end, len("utf8mb4"), lowercase|digit)
	} else if !oneOf(at(s, i), "burENX") {
		return 0
	}
	if at(s, end) != '\'' {
		return 0
	}
	return end - i
}

// quoteEnd returns the position of the quote that closes the one at s[i], or
// len(s). A quote closes nothing if it is doubled, as in SQL, or if more of the
// word follows it.
func quoteEnd(s string, i int) int {
	q := s[i]
	end := nextQuote(s, i+1, q)
	for end < len(s) {
		switch next := at(s, end+1); {
		case next == q && end > i+1:
			end = nextQuote(s, end+2, q)
		case is(next, alnum):
			end = nextQuote(s, end+1, q)
		default:
			return end
		}
	}
	return end
}

// quotedValue masks the string whose opening quote is l.s[q], and reports whether
// the line closes it.
func (l *line) quotedValue(class keyClass, q int) (closed bool) {
	s := l.s
	start, end := q+1, quoteEnd(s, q)
	if Harmless(class, s[start:end]) {
		l.spend(end - start)
		return true
	}
	if class.Is(keys.Header) {
		start = schemeEnd(s[:end], start)
	}
	if s[q] == '"' {
		l.maskString(start, end)
	} else {
		l.mask(start, end, Key)
	}
	l.hide(q, min(end+1, len(s)))
	l.pairNewValue(class, end+1)
	return end < len(s)
}

// bareEnd returns the end of the unquoted value at l.s[start]. The byte before
// its name, lead, says whether it is in a query or a connection string.
//
// A password can hold any punctuation, so a divider ends the value only where a
// new field plainly begins, and a bracket only where it closes an earlier one.
func (l *line) bareEnd(start int, lead byte) int {
	s := l.s
	i := l.maskEnd(s, start)
	if i == start {
		i = l.bracketEnd(start)
	}
	for depth := 0; ; i++ {
		i = until(s, i, space|divider|opener|closer|quote|wideLead)
		if i == len(s) || is(s[i], space) {
			return i
		}
		var ends bool
		switch c := s[i]; {
		case is(c, wideLead):
			ends = i > start && endsWideValue(s, i)
		case is(c, divider):
			ends = dividerEndsValue(s, start, i, lead)
		case is(c, opener):
			depth++
		case is(c, closer) && depth > 0:
			depth--
		default:
			ends = l.closesAround(start, i)
		}
		if ends {
			return i
		}
	}
}

// dividerEndsValue reports whether the &, ; or comma at s[i] ends the bare value
// that begins at s[start]. The lead is as for bareEnd.
func dividerEndsValue(s string, start, i int, lead byte) bool {
	if startsField(s, i+1) {
		return true
	}
	if s[i] != '&' {
		return startsElement(s, i+1)
	}
	endsQuery := oneOf(lead, "?&#") && (i == start || is(at(s, i+1), space))
	return endsQuery || begins(s, i, "&amp;") && startsField(s, i+len("&amp;"))
}

// closesAround reports whether the bracket or quote at l.s[i] closes one that was
// opened before the value at l.s[start].
func (l *line) closesAround(start, i int) bool {
	s := l.s
	next := at(s, i+1)
	if !is(next, space|closer|divider|quote) && !oneOf(next, ":.") {
		return false // More of the value follows.
	}
	if is(s[i], closer) {
		return closesBracket(s, i) && l.opened(s[i], start)
	}
	return !escapedAt(s, i) && l.opened(s[i], start)
}

// startsElement reports whether s[i], after a comma, begins the next element of a list.
func startsElement(s string, i int) bool {
	return is(at(s, i), space|quote) || is(at(s, i), opener) && !is(at(s, i+1), alnum)
}

// closesBracket reports whether the bracket at s[i] is syntax, and not one inside a
// password. After a real one no word follows at once, except in a Go type.
func closesBracket(s string, i int) bool {
	const maxRun, maxType = 8, 24
	if !is(at(s, skipAtMost(s, i, maxRun, closer)), alnum) {
		return true
	}
	return s[i] == ']' && at(s, skipBack(s, i, i-maxType, word|dot)-1) == '['
}

// startsField reports whether a name and its separator begin at s[i].
func startsField(s string, i int) bool {
	if isHan(s, i) {
		_, isField := separator(s, nameEnd(s[:min(len(s), i+keys.MaxLen)], i))
		return isField
	}
	if !is(at(s, i), letter|underscore) {
		return false
	}
	punctuation := "[]%"
	if at(s, i-1) == ';' {
		punctuation = "[]% " // A connection string has names such as "User Id".
	}
	end := i
	for end < i+keys.MaxLen && (is(at(s, end), base64URL|dot) || oneOf(at(s, end), punctuation)) {
		end++
	}
	if at(s, end) == ':' { // {Password:x,User:ada}
		return at(s, i-1) == ',' && end-i > 2 && !has(s[i:end], digit)
	}
	return at(s, end) == '='
}

// bracketEnd returns the end of a bracketed value at l.s[start], which can have
// a type before it: [a b], {a b}, []string{"a b"}, &pkg.T{a b}. Otherwise start.
func (l *line) bracketEnd(start int) int {
	s, i := l.s, start
	if oneOf(at(s, i), "&*$") {
		i++
	}
	if begins(s, i, "[]") && is(at(s, i+2), letter) {
		i += len("[]")
	}
	i = skipAtMost(s, i, keys.MaxLen, word|dot)
	if !is(at(s, i), opener) {
		return start
	}
	kind := strings.IndexByte("([{", s[i])
	if i > start && l.noCloser[kind] {
		return start
	}
	var b brackets
	end := b.read(s, i)
	if b.depth > 0 && i > start { // just punctuation in a password
		l.noCloser[kind] = true
		return start
	}
	if b.depth > 0 && !b.cut && oneOf(b.last, "[{,") {
		l.unclosed = b
	}
	if begins(s, start, "map[") && end-start < keys.MaxLen && is(at(s, end), letter) { // map[string]string{...}
		if brace := index(s[:min(len(s), end+keys.MaxLen)], end, '{'); at(s, brace) == '{' {
			return new(brackets).read(s, brace)
		}
	}
	return end
}

// openerCursor notes which brackets and quotes a line has opened so far.
type openerCursor struct {
	pos  int
	seen [6]bool
}

// opened reports whether the partner of the closing bracket or quote c stands
// before position i.
func (l *line) opened(c byte, i int) bool {
	const closers, openers = ")]}\"'`", "([{\"'`"
	o := &l.openers
	for ; o.pos < i; o.pos++ {
		if is(l.s[o.pos], opener|quote) {
			o.seen[strings.IndexByte(openers, l.s[o.pos])] = true
		}
	}
	return o.seen[strings.IndexByte(closers, c)]
}

// widen extends a bare value over spaces, where the syntax shows that it goes on.
// The value's first word ends at end.
func (l *line) widen(f field, end int) int {
	s := l.s
	if !is(at(s, end), blank|divider) || l.Masked(s[f.value:end]) {
		return end
	}
	if f.class.Is(keys.Grouped) && end-f.value <= maxGroupLen && is(s[end-1], digit) {
		return digitGroupsEnd(s, end)
	}
	if f.padded {
		if m, ok := l.startsLine(f.start); ok {
			return l.settingEnd(f, m, end)
		}
	}
	inStruct := f.colon && !f.padded && (l.opened('}', f.start) || l.opened(']', f.start))
	inConnectionString := !f.colon && (f.start == 0 || s[f.start-1] == ';')
	if s[end] == ' ' && (inStruct || inConnectionString) {
		return wordsEnd(s, end, inStruct)
	}
	return end
}

// maxGroupLen is the most characters in one group of a card or account number.
const maxGroupLen = 6

// digitGroupsEnd returns the end of a number such as 4242 4242 4242 4242, whose
// first group ends at end.
func digitGroupsEnd(s string, end int) int {
	for at(s, end) == ' ' {
		next := skipAtMost(s, end+1, maxGroupLen+1, digit|uppercase)
		length := next - (end + 1)
		beginsName := is(at(s, next), word) || oneOf(at(s, next), "=:")
		if length == 0 || length > maxGroupLen || beginsName {
			break
		}
		end = next
	}
	return end
}

// wordsEnd returns the end of a value of several words, of which the first ends at
// firstEnd. If no terminator shows where the value ends, it is only that word.
//
//	{Password:two words Admin:false}   in a struct
//	Password=two words;Encrypt=true    in a connection string
func wordsEnd(s string, firstEnd int, inStruct bool) int {
	const maxWords = 64
	end := firstEnd
	for range maxWords {
		beginsField := oneOf(at(s, skipAtMost(s, end+1, keys.MaxLen, nameChar)), ":=")
		if beginsField && inStruct {
			return end
		}
		if beginsField {
			break
		}
		end = until(s, end+1, space|closer|divider)
		if at(s, end) == ',' {
			end = until(s, end+1, space|closer)
		}
		switch c := at(s, end); {
		case inStruct && is(c, closer), !inStruct && c == ';':
			return end
		case c != ' ':
			return firstEnd
		}
	}
	return firstEnd
}

// settingEnd returns the end of a value that has a line to itself, as in YAML or
// an INI file, where blanks do not end it. Its first word ends at end.
func (l *line) settingEnd(f field, m margin, end int) int {
	s := l.s
	// With no indentation, the line can also be a message: "csrf: abc123 rejected".
	if m.column == 0 && !f.paired {
		next := skip(s, end, blank|divider)
		second := s[next:untilAtMost(s, next, 32, space|divider)]
		isSentence := proseWords.has(second) || sentenceWords.has(second) || is(at(s, next), opener)
		isMessage := !f.class.Is(keys.Chosen) || isSentence && !all(s[f.value:end], letter)
		if isMessage && !endsInSecretWord(s[end:]) {
			return end
		}
	}
	for {
		next := skip(s, end, blank|divider)
		hasOnlyBlanksLeft := next == len(s) && end < len(s)
		beginsNextField := startsLabel(s, next) && (next > end+1 || s[end] == ' ' || startsField(s, next))
		if hasOnlyBlanksLeft || beginsNextField || begins(s, next, "# ") {
			return end
		}
		end = until(s, next, blank)
		if end == len(s) {
			return end
		}
		if s[end-1] == ',' {
			end--
		}
	}
}

func endsInSecretWord(text string) bool {
	last := text[backTo(text, len(text), len(text)-maxReferenceLen, blank):]
	return LooksLikeSecret(last) && !isIdentifier(last) && !isFieldOrCall(last) && has(last, uppercase)
}

// sentenceWords can follow a value in a message.
var sentenceWords = newWordSet(`accepted after before does expires on saved sent used via when will`)

// startsLabel reports whether "name=" or "name: " is at s[i].
func startsLabel(s string, i int) bool {
	end := skipAtMost(s, i, keys.MaxLen, letter|underscore|hyphen|dot)
	return end > i+1 && (at(s, end) == '=' && !is(at(s, end+1), space) || begins(s, end, ": "))
}
