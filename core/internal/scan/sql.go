package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/prefilter"
)

// SQL is the detector of secrets in SQL statements and in databases' errors.
var SQL = newDetector("sql", onByDefault)

var identifiedByMatcher = matcher{
	detector: SQL,
	triggers: func(*Engine) []trigger { return notAfter(alnum, prefilter.Fold("identified")) },
	match: func(l *line, p int) int {
		l.identifiedBy(p)
		return p
	},
}

var sqlOperators = newWordSet(`in not like ilike rlike regexp`)

// readComparison reads a column that is compared by another operator than =, or that
// is inside a function: lower(token) = 'x'.
func (l *line) readComparison(m mention) bool {
	s, i := l.s, m.to
	if begins(s, i, "::") {
		i = skipAtMost(s, i+len("::"), 16, word)
	}
	if at(s, i) == ')' && at(s, m.from-1) == '(' || at(s, i) == ']' && at(s, m.from-1) == '[' {
		i++
	}
	i, _ = keyword(s, skipAtMost(s, i, maxGap, blank), "not")
	if beginsFold(s, i, "in") && at(s, skipAtMost(s, i+len("in"), 1, blank)) == '(' {
		l.sqlList(m.class, i+len("in"))
		return true
	}
	value := operatorEnd(s, i)
	if value == i {
		return l.literalBefore(m)
	}
	return l.placeholder(m.class, m.name, value) || l.sqlOperand(m.class, value)
}

// operatorEnd returns the end of the comparison at s[i] and of the blanks after it, or i.
func operatorEnd(s string, i int) int {
	end, ok := keyword(s, i, "like", "ilike", "rlike", "regexp", "is distinct from", "is not distinct from")
	switch {
	case ok:
		return end
	case begins(s, i, "<>"), begins(s, i, "!="), begins(s, i, "=="):
		return skipAtMost(s, i+2, maxGap, blank)
	case oneOf(at(s, i), "=~"):
		return skipAtMost(s, i+1, maxGap, blank)
	}
	return i
}

// sqlList masks the values and binds the placeholders in the parentheses at l.s[i],
// unless they are part of a statement that has been read already.
func (l *line) sqlList(class keyClass, i int) (wasRead bool) {
	if i < l.insertTo {
		return false
	}
	l.insert = insertStatement{phase: beforeRow, rest: class, isList: true}
	l.runInsert(i)
	return true
}

// sqlFunctions commonly stand between a sensitive column and its value.
var sqlFunctions = newWordSet(`any all concat coalesce lower upper crypt digest encode decode unhex md5 sha1 sha2 sha256
	aes_encrypt pgp_sym_encrypt uuid gen_random_uuid uuid_generate_v4`)

// sqlCallAt returns the position of the parenthesis, if a call of a known function is at s[i].
func sqlCallAt(s string, i int) (open int, ok bool) {
	open = skipAtMost(s, i, 24, word)
	return open, at(s, open) == '(' && sqlFunctions.has(s[i:open])
}

// sqlOperand masks what a sensitive column is compared with or set to at l.s[i]: a
// function's arguments, or strings that can be joined by ||. It reports whether it
// found either.
func (l *line) sqlOperand(class keyClass, i int) (found bool) {
	s := l.s
	i, _ = keyword(s, i, "binary")
	if open, isCall := sqlCallAt(s, i); isCall {
		return l.sqlList(class, open)
	}
	for {
		end := placeholderEnd(s, i)
		q := i + quotePrefix(s, i)
		switch {
		case end > i:
			l.bind(class, i)
		case oneOf(at(s, q), `'"`):
			end = sqlStringEnd(s, q+1, s[q])
			if s[q+1:end] != "%" { // LIKE's wildcard
				l.pairText(class, q+1, end, SQL)
			}
			end = min(end+1, len(s))
		default:
			return found
		}
		found = true
		next := skipAtMost(s, end, maxGap, blank)
		if !l.spend(next-i) || !begins(s, next, "||") {
			return true
		}
		i = skipAtMost(s, next+len("||"), maxGap, blank)
	}
}

// sqlAssignment handles the value after "column =" at l.s[i], if it is an expression
// of SQL and no plain value. It reports whether it is one.
func (l *line) sqlAssignment(class keyClass, i int) bool {
	s := l.s
	if beginsFold(s, i, "case ") {
		return l.caseExpression(class, i)
	}
	if begins(s, i, "DEFAULT") && endsSQLTerm(s, i+len("DEFAULT")) {
		return l.inStatement(i)
	}
	_, isCall := sqlCallAt(s, i)
	isJoined := s[i] == '\'' && begins(s, sqlStringEnd(s[:min(len(s), i+maxReferenceLen)], i+1, '\''), "' ||")
	isExpression := isCall || isJoined || beginsFold(s, i, "binary '")
	return isExpression && l.inStatement(i) && l.sqlOperand(class, i)
}

// literalBefore reads a comparison that is the other way round: 'x' = password.
func (l *line) literalBefore(m mention) bool {
	const operator = "' = "
	end := m.from - len(operator)
	if !begins(l.s, end, operator) {
		return false
	}
	w := memberWalker{s: l.s, pos: end}
	w.skipStringBack(end)
	if !l.spend(w.cost(end)) || w.unpaired || !is(at(l.s, w.pos-1), blank|opener) || !l.inStatement(w.pos) {
		return false
	}
	l.pairText(m.class, w.pos+1, end, SQL)
	return true
}

// caseExpression masks the results of the CASE at l.s[i], which sets a sensitive
// column in a bulk update, and reports whether one is there.
func (l *line) caseExpression(class keyClass, i int) bool {
	s, from := l.s, i
	if !l.inStatement(i) {
		return false
	}
	for isResult := false; i < len(s); {
		end := max(skip(s, i, word), i+1)
		switch w := s[i:end]; {
		case s[i] == '\'':
			end = sqlStringEnd(s, i+1, '\'')
			if isResult {
				l.pairText(class, i+1, end, SQL)
			}
			end++
		case strings.EqualFold(w, "then"), strings.EqualFold(w, "else"):
			isResult = true
		case strings.EqualFold(w, "when"):
			isResult = false
		case strings.EqualFold(w, "end"):
			return l.spend(end - from)
		}
		i = end
	}
	return l.spend(i - from)
}

// sqlStringEnd returns the position of the quote q that ends a string, from i on,
// or len(s). Databases differ on whether a backslash escapes a quote, so it does
// unless the quote stands where a value ends.
func sqlStringEnd(s string, i int, q byte) int {
	for ; i < len(s); i++ {
		switch next := at(s, i+1); {
		case s[i] == '\\' && (next != q || !endsSQLValue(s, i+2)), s[i] == q && next == q:
			i++
		case s[i] == q:
			return i
		}
	}
	return len(s)
}

func endsSQLValue(s string, i int) bool {
	if at(s, i) == ',' {
		next := at(s, skipAtMost(s, i+1, 1, blank))
		return is(next, quote|digit|control) || next == '$' || beginsFold(s, i+1, "null")
	}
	return i >= len(s) || s[i] == ')' && is(at(s, i+1), space|divider)
}

// readPasswordClause reads the keyword in PASSWORD 'x'.
func (l *line) readPasswordClause(m mention) bool {
	if m.quoted() || !m.class.Is(keys.Secret) || !strings.EqualFold(m.name, "password") {
		return false
	}
	before := len(l.edits)
	l.sqlPassword(m.end)
	return len(l.edits) > before
}

// identifiedBy handles IDENTIFIED [WITH plugin] BY|AS [PASSWORD] secret [REPLACE secret].
func (l *line) identifiedBy(p int) {
	s := l.s
	i, ok := keyword(s, p, "identified")
	if !ok || is(at(s, p-1), word) {
		return
	}
	i, withPlugin := keyword(s, i, "with", "via")
	if withPlugin {
		i = skipAtMost(s, skipAtMost(s, i, 64, word|quote), maxGap, blank)
	}
	i, ok = keyword(s, i, "by")
	if !ok && withPlugin {
		i, ok = keyword(s, i, "as", "using")
	}
	if !ok {
		return
	}
	i, _ = keyword(s, i, "password", "values")
	if end := untilAtMost(s, i, 128, space|divider|quote); end > i {
		l.identifiedByWord(p, i, end)
		return
	}
	end := l.sqlString(i)
	old, replaces := keyword(s, skipAtMost(s, end, maxGap, blank), "replace")
	if replaces {
		end = l.sqlString(old)
		l.hide(i, end)
	}
}

// identifiedByWord masks the bare word l.s[start:end] after the IDENTIFIED at p.
// Oracle takes a password with no quotes, but English has "identified by name" too.
func (l *line) identifiedByWord(p, start, end int) {
	s, text := l.s, l.s[start:end]
	isStatement := begins(s, p, "ID") || looksRandom(text) && l.mentionsUser(p)
	isSyntax := beginsFold(s, start, "random ") || strings.HasSuffix(text, "(") || placeholderEnd(s, start) > start
	if isStatement && !isSyntax && !isReference(text) {
		l.mask(start, end, SQL)
	}
}

// mentionsUser reports whether "user name" stands right before p.
func (l *line) mentionsUser(p int) bool {
	name := backTo(l.s, p-1, p-64, space)
	return beginsFold(l.s, name-len("user "), "user ")
}

// keyword skips one of the words, and the blanks after it, if it is at s[i].
func keyword(s string, i int, words ...string) (int, bool) {
	for _, w := range words {
		if end := i + len(w); beginsFold(s, i, w) && is(at(s, end), blank|quote) {
			return skipAtMost(s, end, maxGap, blank), true
		}
	}
	return i, false
}

// sqlPassword handles what follows the word PASSWORD at i: 'x', E'x', ('x') and
// FOR 'user' = 'x'.
func (l *line) sqlPassword(i int) {
	s := l.s
	i = skipAtMost(s, i, 1, blank)
	if user, ok := keyword(s, i, "for"); ok {
		i = untilAtMost(s, user, 128, space)
		if !begins(s, i, " = ") {
			return
		}
		i += len(" = ")
	}
	if oneOf(at(s, i), "(Ee") {
		i++
	}
	if !is(at(s, i+1), space|divider|closer) {
		l.sqlString(i)
	}
}

// sqlString masks the string at l.s[i], if there is one, and returns its end.
func (l *line) sqlString(i int) int {
	if q := at(l.s, i); q != '\'' && q != '"' {
		return i
	}
	value, end := l.shellWord(i)
	if !isReference(l.s[value.start:value.end]) {
		l.mask(value.start, value.end, SQL)
	}
	l.hide(i, end)
	return end
}
