package scan

import (
	"strconv"
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// A driver's trace gives a statement and its arguments apart:
//
//	sql="SELECT ... WHERE api_token = $1" args=[...]
//
// The placeholder is no secret, and stays. The scanner notes its number, and masks
// that element of a list of arguments on the same line.

// arguments are the placeholders that stand for sensitive columns.
type arguments struct {
	count int
	list  [32]argument
	// overflow is set when list was full, and then every argument is masked.
	overflow bool
	sign     byte // that the placeholders begin with
	total    int  // how many arguments the statement takes
}

type argument struct {
	index int32 // counted from 0
	class keyClass
}

func (a *arguments) reset() { a.count, a.overflow = 0, false }

// NamesArguments reports whether name is that of a statement's arguments.
func NamesArguments(name string) bool { return argumentLabels.has(lastWord(name)) }

// ArgumentClasses returns the class of each argument of an SQL statement, or nil
// if none is sensitive.
func (sc *Scanner) ArgumentClasses(statement string) []keys.Class {
	sc.Scan("", statement, Hit{})
	a := &sc.arguments
	if a.count == 0 {
		return nil
	}
	total := max(countPlaceholders(statement, a.sign), int(a.list[a.count-1].index)+1)
	classes := make([]keys.Class, total)
	for i := range classes {
		classes[i] = a.class(0, i)
	}
	return classes
}

func (a *arguments) class(first, i int) keyClass {
	for _, arg := range a.list[first:a.count] {
		if int(arg.index) == i {
			return arg.class
		}
	}
	if a.overflow {
		return keys.Secret
	}
	return 0
}

// placeholderEnd returns the end of the ?, $1, :1 or @p1 at s[i], or i.
func placeholderEnd(s string, i int) int {
	const maxDigits = 5
	number := i + 1
	switch c := at(s, i); {
	case c == '@' && at(s, number) == 'p':
		number++
	case !oneOf(c, "?$:"):
		return i
	}
	end := skipAtMost(s, number, maxDigits, digit)
	if end == number && s[i] != '?' || at(s, number) == '0' || !endsSQLTerm(s, end) {
		return i
	}
	return end
}

func endsSQLTerm(s string, i int) bool {
	return is(at(s, i), space|quote|closer) || oneOf(s[i], `,;\`) || begins(s, i, "::")
}

// placeholder reports whether what follows the column called name, at l.s[i],
// only stands for its value.
func (l *line) placeholder(class keyClass, name string, i int) bool {
	s := l.s
	if end := placeholderEnd(s, i); end > i {
		// $1 and ? are too short for secrets. A longer number needs SQL around it.
		if end-i > len("$99") && !l.inStatement(i) {
			return false
		}
		l.bind(class, i)
		return true
	}
	if isNamedPlaceholder(s, i, name) {
		return true
	}
	start := i
	switch {
	case oneOf(at(s, i), ":@"):
		start++
	case beginsFold(s, i, "values("):
		start += len("values(")
	}
	end := skipAtMost(s, start, 2*keys.MaxLen, word|dot|quote)
	if !endsSQLTerm(s, end) {
		return false
	}
	term := strings.Trim(s[start:end], "\"`'")
	dot := strings.LastIndexByte(term, '.')
	if start == i && (dot < 0 || at(s, i) == '\'') {
		return false
	}
	// A named parameter, or the same column of another row: excluded.password.
	term = strings.TrimLeft(term[dot+1:], "\"`")
	isSameName := strings.EqualFold(term, name[strings.LastIndexByte(name, '.')+1:])
	isParameter := start == i+1 && term != "" && all(term, letter|underscore)
	isOtherColumn := dot > 0 && all(term, lowercase|underscore) && has(term, underscore) && l.Keys.Class(term).Is(keys.Sensitive)
	if isSameName && start == i+1 { // :password needs no more evidence.
		return true
	}
	return (isSameName || isParameter || isOtherColumn) && l.inStatement(i)
}

// isNamedPlaceholder reports whether Python's %(name)s or MyBatis's #{name} is at s[i].
func isNamedPlaceholder(s string, i int, name string) bool {
	var closing string
	switch {
	case begins(s, i, "%("):
		closing = ")s"
	case begins(s, i, "#{"):
		closing = "}"
	default:
		return false
	}
	column := name[strings.LastIndexByte(name, '.')+1:]
	end := skipAtMost(s, i+2, keys.MaxLen, word)
	return begins(s, i+2, column) && begins(s, end, closing) && endsSQLTerm(s, end+len(closing))
}

var statementWords = newWordSet(`select update where set and or`)

// inStatement reports whether a keyword of SQL stands shortly before l.s[i].
func (l *line) inStatement(i int) bool {
	const reach = 512
	s := l.text[max(0, l.offset+i-reach) : l.offset+i]
	for start := until(s, 0, letter); start < len(s); {
		end := skip(s, start, word)
		w := s[start:end]
		isKeyword := statementWords.has(w) && (all(w, uppercase) || len(w) > len("and"))
		if isKeyword && is(at(s, end), space) {
			return true
		}
		start = until(s, end, letter)
	}
	return false
}

// bind notes that the placeholder at l.s[i] stands for a value of this class.
func (l *line) bind(class keyClass, i int) {
	a := &l.arguments
	if class == 0 {
		return
	}
	if a.count == len(a.list) {
		a.overflow = true
		return
	}
	a.sign = l.s[i]
	number := placeholderNumber(l.s, i)
	if number == 0 {
		number = strings.Count(l.text[:l.offset+i], "?") + 1
	}
	a.list[a.count] = argument{int32(number - 1), class}
	a.count++
	if a.count == l.earlierArguments+1 {
		a.total = countPlaceholders(l.s, a.sign)
	}
}

// placeholderNumber returns the number of the placeholder at s[i], or zero.
func placeholderNumber(s string, i int) int {
	end := placeholderEnd(s, i)
	digits := s[skipBack(s, end, i, digit):end]
	if digits == "" {
		return 0
	}
	number, _ := strconv.Atoi(digits) // It is at most five digits.
	return number
}

func countPlaceholders(s string, sign byte) int {
	total := 0
	for i := index(s, 0, sign); i < len(s); i = index(s, i+1, sign) {
		if sign == '?' {
			total++
		} else {
			total = max(total, placeholderNumber(s, i))
		}
	}
	return total
}

var argumentLabels = newWordSet(`args arguments params parameters vars bindings binds`)

// pairArguments masks the sensitive elements of the line's lists of arguments.
func (l *line) pairArguments() {
	s := l.s
	l.pairUnlabelledArguments()
	for i := 0; i < len(s); i++ {
		if s[i] == '"' { // What is in a string has been read as a line of its own.
			i = nextQuote(s, i+1, '"')
		}
		if !oneOf(at(s, i), ":=") {
			continue
		}
		m := memberAt(s, i)
		if !NamesArguments(m.label(s)) {
			continue
		}
		list := skipAtMost(s, i+1, maxGap, blank)
		if begins(s, list, "[]interface {}{") {
			list += len("[]interface {}")
		}
		limit := len(s)
		if begins(s, list, `"[`) {
			limit = nextQuote(s, list+1, '"')
			list++
		}
		if is(at(s, list), opener) && l.maskEnd(s, list) == list && list < limit {
			i = l.pairArgumentList(list, limit)
			if limit < len(s) {
				i = limit
			}
		}
	}
}

// pairUnlabelledArguments reads xorm's "[SQL] statement [arguments] - duration".
func (l *line) pairUnlabelledArguments() {
	s := l.s
	prefix, _, isXorm := strings.Cut(s, "[SQL] ")
	if !isXorm || strings.Contains(prefix, `"`) { // A string is read as a line of its own.
		return
	}
	for open := index(s, len(prefix)+1, '['); open < len(s); {
		end := bareListEnd(s, open)
		isLast := end >= len(s)-1 || begins(s, end, "] - ")
		if isLast && s[open-1] == ' ' && l.maskEnd(s, open) == open {
			l.pairArgumentList(open, len(s))
			return
		}
		open = index(s, min(end+1, len(s)), '[')
	}
}

// pairArgumentList masks the sensitive elements of the list that begins at
// l.s[open] and ends by limit. It returns where to go on.
func (l *line) pairArgumentList(open, limit int) int {
	s := l.s[:limit]
	first := skip(s, open+1, blank)
	inString := limit < len(l.s)
	// Go prints a list with blanks and no quotes. Other lists have commas.
	next := blankElementEnd
	end := bareListEnd(s, open)
	if !l.spend(end - open) {
		return limit
	}
	hasQuotes := is(at(s, first), quote) || strings.Contains(s[open:end], `,"`) || strings.Contains(s[open:end], ", '") || strings.Contains(s[open:end], `, "`)
	if !inString && (hasQuotes || l.isJSON()) {
		next = commaElementEnd
		end = new(brackets).read(s, open)
		if end-1 > open && is(s[end-1], closer) {
			end--
		}
	} else if countElements(s[:end], first) != l.arguments.total {
		// An element holds a blank, so it cannot be told which is which.
		l.pairText(keys.Secret, open+1, end, SQL)
		return end
	}
	s = s[:end]
	for i, n := first, 0; i < end; n++ {
		stop := next(s, i)
		if class := l.arguments.class(l.earlierArguments, n); class != 0 {
			l.pairArgument(class, i, stop, inString)
		}
		i = skip(s, stop, blank|divider)
	}
	return end
}

// bareListEnd returns the position of the bracket that closes the one at s[open],
// or len(s). The elements can hold brackets of their own.
func bareListEnd(s string, open int) int {
	closing := ")]}"[strings.IndexByte("([{", s[open])]
	depth := 0
	for i := open; i < len(s); i++ {
		if s[i] == s[open] && !is(at(s, i-1), alnum) {
			depth++
		} else if s[i] == closing && closesBracket(s, i) {
			depth--
		}
		if depth <= 0 {
			return i
		}
	}
	return len(s)
}

func countElements(s string, i int) int {
	count := 0
	for ; i < len(s); count++ {
		i = skip(s, blankElementEnd(s, i), blank|divider)
	}
	return count
}

func blankElementEnd(s string, i int) int { return until(s, i+1, blank) }

func commaElementEnd(s string, i int) int { return max(i+1, elementEnd(s, i)) }

func (l *line) pairArgument(class keyClass, start, end int, inString bool) {
	isNested := is(l.s[start], opener) && l.maskEnd(l.s, start) == start
	switch {
	case inString:
		l.pairText(class, start, end, SQL)
	case isNested && l.isJSON():
		l.maskAs(start, end, SQL, 1)
	default:
		l.pairLiteral(class, start, end, SQL)
	}
}
