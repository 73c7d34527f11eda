package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/prefilter"
)

// insertStatement pairs a list of columns with the rows after it:
//
//	INSERT INTO users (name, password) VALUES ('ada', '...'), ('lin', '...')
//	WHERE (name, token) IN (('ada', '...'))
//
// It is a state machine, so that a statement can go on over many lines. It notes
// the positions of the sensitive columns, and then counts the commas of each row.
type insertStatement struct {
	phase insertPhase
	quote byte // of a string that is open in a row
	// isList is set for "token IN (...)", whose one row has only sensitive values.
	isList bool
	// rest is the class of all columns from restFrom on, when columns is full.
	rest     keyClass
	restFrom int32
	count    int32
	columns  [16]sensitiveColumn
	column   int32 // the one being read
	depth    int32 // of parentheses in a row
	// skipped counts the words and lines that have gone by without progress.
	skipped int32
}

type sensitiveColumn struct {
	index uint16
	class keyClass
}

type insertPhase uint8

const (
	outsideInsert insertPhase = iota
	beforeColumns
	inColumns
	beforeValues
	beforeRow
	inRow
	afterRow
)

const (
	// maxStrayWords is how many words can stand before the columns or the rows.
	maxStrayWords = 8
	// maxRowLines is how many lines one list of columns or one row can have.
	maxRowLines = 2000
)

func (st *insertStatement) enter(phase insertPhase) { st.phase, st.skipped = phase, 0 }

// skipOne counts a word or a line, and ends the statement after limit of them in one phase.
func (st *insertStatement) skipOne(limit int32) {
	st.skipped++
	if st.skipped > limit {
		st.phase = outsideInsert
	}
}

func (st *insertStatement) addColumn(class keyClass) {
	switch {
	case int(st.count) < len(st.columns):
		st.columns[st.count] = sensitiveColumn{uint16(st.column), class}
		st.count++
	case st.rest == 0:
		st.rest, st.restFrom = keys.Secret, st.column
	}
}

// class returns the class of the column being read.
func (st *insertStatement) class() keyClass {
	for _, c := range st.columns[:st.count] {
		if int32(c.index) == st.column {
			return c.class
		}
	}
	if st.column >= st.restFrom {
		return st.rest
	}
	return 0
}

// insertMatcher starts on a statement whose columns do not end on its first line.
// Any other statement is found by its sensitive column, and costs nothing if it
// has none.
var insertMatcher = matcher{
	detector: SQL,
	triggers: func(*Engine) []trigger {
		return notAfter(alnum, prefilter.Fold("insert into"), prefilter.Fold("insert ignore"), prefilter.Fold("replace into"))
	},
	plausible: func(_ *Engine, s string, p int) bool { return columnsGoOn(s, p) },
	match: func(l *line, p int) int {
		s := l.s
		isInsert := beginsFold(s, p, "insert into") || beginsFold(s, p, "insert ignore") || beginsFold(s, p, "replace into")
		if isInsert && !is(at(s, p-1), alnum) && p >= l.insertTo && columnsGoOn(s, p) {
			l.insert = insertStatement{phase: beforeColumns}
			l.runInsert(p)
		}
		return p
	},
}

func columnsGoOn(s string, p int) bool {
	const reach = 1 << 10
	s = s[:min(len(s), p+reach)]
	end := index(s, p, ')')
	return end == len(s) || index(s[:end], p, '\n') < end
}

// readColumnList reads a mention that may be in a list of columns.
func (l *line) readColumnList(m mention) bool {
	s := l.s
	if m.from < l.insertTo {
		return l.insert.count > 0 && l.insert.phase != beforeValues
	}
	after := skipAtMost(s, m.to, maxGap, blank)
	endsColumn := oneOf(at(s, after), ",):]") || begins(s, after, "/*")
	if !endsColumn || l.isJSON() {
		return false
	}
	if l.readKeyDetail(m) {
		return true
	}
	open := columnListStart(s, m.from, l.insertTo)
	if !l.spend(m.from-open) || at(s, open-1) != '(' {
		return false
	}
	l.insert = insertStatement{phase: inColumns}
	hasRows := l.runInsert(open)
	if !hasRows {
		l.insertTo = 0 // It is some other list, which the next readers may know.
	}
	return hasRows
}

func isColumnListByte(c byte) bool { return is(c, nameChar|quote|blank) || oneOf(c, ",[]") }

func (l *line) resumeInsert(m margin) {
	var isAnotherRecord bool
	switch l.insert.phase {
	case inRow:
		isAnotherRecord = !l.framed && startsRecord(l.s)
	case inColumns: // A quoted column reads as JSON too.
	default:
		isAnotherRecord = l.isJSON()
	}
	if isAnotherRecord {
		l.insert.phase = outsideInsert
		return
	}
	l.runInsert(m.first)
}

// runInsert runs l.insert from l.s[i] until the statement or the line ends. It
// reports whether it came to a row.
func (l *line) runInsert(i int) (hasRows bool) {
	s, st, from := l.s, &l.insert, i
	for st.phase != outsideInsert {
		if st.quote == 0 {
			i = skipSQLSpace(s, i)
		}
		if i >= len(s) || st.quote == 0 && begins(s, i, "-- ") {
			i = len(s)
			l.endInsertLine()
			break
		}
		switch st.phase {
		case beforeColumns, beforeValues:
			i = l.skipToList(i)
		case inColumns:
			i = l.readColumn(i)
		case inRow:
			hasRows = true
			i = l.readRowToken(i)
		default:
			i = l.betweenRows(i)
		}
	}
	l.insertTo = i
	l.spend(i - from)
	return hasRows
}

// maxSQLComment is the longest comment that is recognised inside a statement.
const maxSQLComment = 256

// skipSQLSpace skips white space and comments in /* and */.
func skipSQLSpace(s string, i int) int {
	for i = skip(s, i, space); begins(s, i, "/*"); i = skip(s, i, space) {
		n := strings.Index(s[i:min(len(s), i+maxSQLComment)], "*/")
		if n < 0 {
			break
		}
		i += n + len("*/")
	}
	return i
}

// columnListStart returns where the list of columns that holds s[i] begins, not before floor.
func columnListStart(s string, i, floor int) int {
	for i > floor {
		switch {
		case isColumnListByte(s[i-1]):
			i--
		case begins(s, i-len("*/"), "*/"):
			from := max(floor, i-maxSQLComment)
			n := strings.LastIndex(s[from:i], "/*")
			if n < 0 {
				return i
			}
			i = from + n
		default:
			return i
		}
	}
	return i
}

func (l *line) endInsertLine() {
	st := &l.insert
	if st.phase == inRow || st.phase == inColumns {
		st.skipOne(maxRowLines)
	} else {
		st.skipOne(maxStrayWords)
	}
}

// skipToList reads one word on the way to the columns or to the rows.
func (l *line) skipToList(i int) int {
	s, st := l.s, &l.insert
	end := i
	for end < len(s) && (is(s[end], nameChar|quote) || oneOf(s[end], "[]")) {
		end++
	}
	w := s[i:end]
	startsRows := strings.EqualFold(w, "values") || strings.EqualFold(w, "value") || s[i] == '='
	switch {
	case st.phase == beforeColumns && s[i] == '(':
		st.enter(inColumns)
		return i + 1
	case st.phase == beforeValues && startsRows:
		st.enter(beforeRow)
		return max(end, i+1)
	case st.phase == beforeValues && strings.EqualFold(w, "in"):
		st.enter(beforeRow)
		return skipAtMost(s, skipAtMost(s, end, 1, blank), 1, opener)
	case st.phase == beforeValues && strings.EqualFold(w, "select"):
		st.enter(inRow)
		st.column, st.depth = 0, 1
	case startsRows, w == "" && s[i] != ',':
		st.phase = outsideInsert
	default:
		st.skipOne(maxStrayWords)
	}
	return max(end, i+1)
}

// readColumn reads one name or sign in the list of columns.
func (l *line) readColumn(i int) int {
	s, st := l.s, &l.insert
	switch c := s[i]; {
	case c == ',':
		st.column++
	case c == ')' && st.count > 0:
		st.enter(beforeValues)
	case !isColumnListByte(c):
		st.phase = outsideInsert
	case is(c, nameChar):
		end := skip(s, i, nameChar|blank)
		if class := l.Keys.Class(s[i:skipBack(s, end, i, blank)]); class.Is(keys.Sensitive) {
			st.addColumn(class)
		}
		return end
	}
	return i + 1
}

func (l *line) betweenRows(i int) int {
	s, st := l.s, &l.insert
	switch {
	case st.phase == afterRow && s[i] == ',' && !st.isList:
		st.enter(beforeRow)
	case st.phase == beforeRow && s[i] == '(':
		st.enter(inRow)
		st.column, st.depth = 0, 1
	case st.phase == beforeRow && beginsFold(s, i, "row"):
		return i + len("row")
	case st.phase == beforeRow && beginsFold(s, i, "values"): // after OVERRIDING SYSTEM VALUE
		return i + len("values")
	default:
		st.phase = outsideInsert
	}
	return i + 1
}

// readRowToken reads one string, word or sign in a row. In a sensitive column it
// masks each string, even inside a function, and each number outside one.
func (l *line) readRowToken(i int) int {
	s, st := l.s, &l.insert
	if st.quote != 0 {
		return l.readRowString(i)
	}
	switch c := s[i]; {
	case c == '\'' || c == '"':
		st.quote = c
		return l.readRowString(i + 1)
	case c == ',' && st.depth == 1:
		st.column++
	case c == ';':
		st.phase = outsideInsert
	case is(c, opener) && l.maskEnd(s, i) == i:
		st.depth++
	case is(c, opener):
		return l.maskEnd(s, i)
	case is(c, closer):
		st.depth--
		if st.depth == 0 {
			st.enter(afterRow)
		}
	case oneOf(c, "$?@:") && placeholderEnd(s, i) > i:
		l.bind(st.class(), i)
		return placeholderEnd(s, i)
	case c == '$':
		return l.readDollarString(i)
	case is(c, word):
		return l.readRowWord(i)
	}
	return i + 1
}

// readDollarString reads PostgreSQL's $tag$...$tag$ at l.s[i], if one is there.
func (l *line) readDollarString(i int) int {
	const maxTag = 16
	s := l.s
	start := skipAtMost(s, i+1, maxTag, letter|underscore) + 1
	if at(s, start-1) != '$' {
		return i + 1
	}
	content, _, closed := strings.Cut(s[start:], s[i:start])
	if !l.spend(len(content)) || !closed {
		return i + 1
	}
	end := start + len(content)
	if class := l.insert.class(); class != 0 {
		l.pairText(class, start, end, SQL)
	}
	return end + start - i
}

func (l *line) readRowString(start int) int {
	st := &l.insert
	end := sqlStringEnd(l.s, start, st.quote)
	if class := st.class(); class != 0 {
		l.pairText(class, start, end, SQL)
	}
	if end < len(l.s) {
		st.quote = 0
	}
	return min(end+1, len(l.s))
}

func (l *line) readRowWord(i int) int {
	s, st := l.s, &l.insert
	end := skip(s, i, word|dot|hyphen)
	w := s[i:end]
	if st.depth > 1 {
		return end
	}
	if strings.EqualFold(w, "from") || strings.EqualFold(w, "where") || st.isList && strings.EqualFold(w, "select") {
		st.phase = outsideInsert
		return end
	}
	// Some loggers fill in values with no quotes.
	isValue := is(s[i], digit) || LooksLikeSecret(w) && !isIdentifier(w) && !is(at(s, end), opener|quote)
	if class := st.class(); class != 0 && isValue {
		l.pairLiteral(class, i, end, SQL)
	}
	return end
}
