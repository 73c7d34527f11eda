package join

import "strings"

// kind is what a statement does to a transaction.
type kind int

const (
	// mayWrite is any statement that is not known to be of another kind.
	mayWrite kind = iota
	// reads is a query that is sure to change nothing and lock nothing.
	reads
	// writes is a statement whose verb says that it changes data.
	writes
	setsSavepoint
	releasesSavepoint
	rollsBackToSavepoint
	// controlsTx is a statement that begins or ends a transaction.
	controlsTx
)

// classify returns the kind of a statement, and the name in one about a savepoint.
//
// It is not a parser. It reads the words outside of comments and quotes, and answers mayWrite
// whenever it meets something that the dialects read differently. A wrong mayWrite can only fail
// an effect that could have gone on, whereas a wrong reads could lose a write.
func classify(query string) (k kind, savepoint string) {
	s := scanner{rest: query}
	verb := s.next()
	for verb == "(" {
		verb = s.next()
	}
	switch strings.ToUpper(verb) {
	case "SELECT", "WITH", "VALUES", "TABLE", "SHOW":
		if s.onlyReads() {
			return reads, ""
		}
	case "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", "TRUNCATE", "CREATE", "ALTER", "DROP":
		return writes, ""
	case "SAVEPOINT":
		return s.named(setsSavepoint)
	case "RELEASE":
		s.skip("SAVEPOINT")
		return s.named(releasesSavepoint)
	case "ROLLBACK":
		s.skip("WORK")
		s.skip("TRANSACTION")
		if !s.skip("TO") {
			return controlsTx, ""
		}
		s.skip("SAVEPOINT")
		return s.named(rollsBackToSavepoint)
	case "BEGIN":
		if !s.skip("NOT") { // MariaDB's BEGIN NOT ATOMIC opens a block.
			return controlsTx, ""
		}
	case "START", "PREPARE":
		if s.skip("TRANSACTION") {
			return controlsTx, ""
		}
	case "COMMIT", "END", "ABORT", "XA":
		return controlsTx, ""
	}
	return mayWrite, ""
}

// scanner cuts a statement into words, quoted texts and single signs.
type scanner struct {
	rest string
	// unsure is set once the text has had something whose end depends on the dialect.
	unsure bool
}

// next returns the next token, or "" at the end.
func (s *scanner) next() string {
	s.skipBlanks()
	if s.rest == "" {
		return ""
	}
	length := 1
	switch first := s.rest[0]; {
	case first == '\'' || first == '"' || first == '`':
		closing := strings.IndexByte(s.rest[1:], first)
		length = closing + 2
		s.unsure = s.unsure || closing < 0 || strings.Contains(s.rest[:length], `\`)
	case isWordByte(first):
		for length < len(s.rest) && isWordByte(s.rest[length]) {
			length++
		}
		dollarQuote := first == '$' && strings.Contains(s.rest[1:length], "$")
		s.unsure = s.unsure || dollarQuote
	case first == '#':
		s.unsure = true // It opens a comment in MySQL alone.
	}
	token := s.rest[:length]
	s.rest = s.rest[length:]
	return token
}

func (s *scanner) skipBlanks() {
	for {
		s.rest = strings.TrimLeft(s.rest, " \t\r\n\f")
		var comment string
		switch {
		case strings.HasPrefix(s.rest, "--"):
			comment, s.rest, _ = strings.Cut(s.rest[2:], "\n")
			s.unsure = s.unsure || comment != "" && comment[0] > ' ' // MySQL reads --1 as a number.
		case strings.HasPrefix(s.rest, "/*"):
			comment, s.rest, _ = strings.Cut(s.rest[2:], "*/")
			runByMySQL := strings.HasPrefix(comment, "!") || strings.HasPrefix(comment, "M!")
			s.unsure = s.unsure || runByMySQL || strings.Contains(comment, "/*")
		default:
			return
		}
	}
}

func isWordByte(b byte) bool {
	isLetter := 'a' <= b|0x20 && b|0x20 <= 'z'
	return isLetter || '0' <= b && b <= '9' || b == '_' || b == '$' || b >= 0x80
}

// skip passes the next token if it is word.
func (s *scanner) skip(word string) bool {
	ahead := *s
	if !strings.EqualFold(ahead.next(), word) {
		return false
	}
	*s = ahead
	return true
}

// named reads the name that ends a statement about a savepoint. A session could not follow
// what comes after it, so that counts as control of the transaction.
func (s *scanner) named(k kind) (kind, string) {
	name := s.next()
	s.skip(";")
	if name == "" || s.next() != "" {
		return controlsTx, ""
	}
	return k, strings.ToLower(strings.Trim(name, "\"'`"))
}

// onlyReads reports whether the rest of a query neither writes, nor locks, nor calls a function
// that might.
func (s *scanner) onlyReads() bool {
	previous := "SELECT"
	for token := s.next(); token != ""; token = s.next() {
		isName := isWordByte(previous[0]) || previous[0] == '"' || previous[0] == '`'
		switch {
		case previous == ";", changingWords.has(token):
			return false
		case token == "(" && isName && !harmlessBeforeBracket.has(previous):
			return false
		}
		previous = token
	}
	return !s.unsure
}

// wordSet holds words in upper case.
type wordSet map[string]bool

func newWordSet(words string) wordSet {
	set := wordSet{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

func (set wordSet) has(word string) bool {
	var upper [16]byte // It spares each word of each query an allocation.
	if len(word) > len(upper) {
		return false
	}
	for i, b := range []byte(word) {
		if 'a' <= b && b <= 'z' {
			b -= 'a' - 'A'
		}
		upper[i] = b
	}
	return set[string(upper[:len(word)])]
}

var (
	changingWords = newWordSet(`INSERT UPDATE DELETE MERGE INTO SHARE LOCK`)

	// Keywords, and the built-in functions that queries most often call.
	harmlessBeforeBracket = newWordSet(`
		SELECT FROM WHERE AND OR NOT IN ON AS BY JOIN USING EXISTS ANY ALL SOME DISTINCT HAVING LIMIT OFFSET
		UNION INTERSECT EXCEPT VALUES ROW ARRAY CASE WHEN THEN ELSE BETWEEN LIKE OVER FILTER LATERAL
		COUNT SUM MIN MAX AVG COALESCE NULLIF IFNULL CAST LOWER UPPER LENGTH ABS ROUND GREATEST LEAST
		CONCAT TRIM SUBSTR SUBSTRING NOW DATE EXTRACT ROW_NUMBER ARRAY_AGG STRING_AGG GROUP_CONCAT JSON_AGG`)
)
