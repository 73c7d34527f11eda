package main

import (
	"errors"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/core/redact"
)

// delimiters are those that spreadsheets and databases write.
const delimiters = ",\t;|"

// header is the row that names the columns of a table.
type header struct {
	delimiter byte
	names     []string
	columns   []redact.Field
	filled    int // how many cells read as names
	odd       int // how many read as data or as part of a log's line
}

// parseHeader reads r as a header.
func parseHeader(redactor *redact.Redactor, r row, delimiter byte) header {
	const maxNameLen = 128
	h := header{delimiter: delimiter}
	for i := range r.width() {
		name := strings.TrimSpace(r.value(i))
		column := columnField(redactor, name)
		withoutNote, _, _ := strings.Cut(name, "(")
		switch {
		case len(withoutNote) > maxNameLen || strings.ContainsAny(withoutNote, "={}@") || strings.Contains(withoutNote, ": "):
			h.odd++
		case name != "":
			h.filled++
		}
		h.names = append(h.names, name)
		h.columns = append(h.columns, column)
	}
	return h
}

// isPlausible reports whether the row could be a header. In a file that is known to be a
// table, a few odd names, such as the questions of a survey, do not rule that out.
func (h header) isPlausible(isTable bool) bool {
	return h.filled > 0 && (h.odd == 0 || isTable && 2*h.odd <= h.filled)
}

// hasNumber reports whether a cell is a number or a date, as few names are.
func (h header) hasNumber() bool {
	return slices.ContainsFunc(h.names, func(name string) bool {
		return name != "" && strings.Trim(name, "0123456789.,:/- ") == ""
	})
}

// isRowUnder reports whether h is a row of data under a full row of names, and only
// happens to have a cell such as "token". A title can be as wide as the table too, but
// then it has a date or a number and the header has none.
func (h header) isRowUnder(previous header) bool {
	hasSameShape := previous.filled > 2 && previous.filled == len(h.names) && previous.delimiter == h.delimiter
	return hasSameShape && (h.hasNumber() || !previous.hasNumber())
}

// isLogLine reports whether the row begins as the line of a log does, or has its
// sensitive words only in sentences.
func (h header) isLogLine() bool {
	for i, column := range h.columns {
		isSensitive := column.Sensitive() || strings.EqualFold(h.names[i], "value")
		if isSensitive && !isLogText(h.names[i]) {
			return isLogText(h.names[0])
		}
	}
	return true
}

// columnField reads a column's name as people write it: "API key (billing)".
func columnField(redactor *redact.Redactor, name string) redact.Field {
	withoutNote, _, _ := strings.Cut(name, "(")
	for _, spelling := range []string{withoutNote, strings.Join(strings.Fields(withoutNote), "_")} {
		if field := redactor.Record().Child(spelling); field.Sensitive() {
			return field
		}
	}
	return redactor.Record().Child(name)
}

// hasSecrets reports whether a column is sensitive, or can be by the name in its row.
func (h header) hasSecrets() bool {
	for i, column := range h.columns {
		if column.Sensitive() || h.filled > 1 && strings.EqualFold(h.names[i], "value") {
			return true
		}
	}
	return false
}

// preamble reads what stands above a table's header: a title, notes, empty rows.
// It ends after the header. In a file with no such header it reads everything.
type preamble struct {
	redactor *redact.Redactor
	lines    *lineReader
	// isTable is set if the file's name or a flag says that it is a table.
	isTable bool

	header   *header // once it is found
	count    int     // of the lines read
	notUTF8  bool    // a row that could be the header is in another encoding
	previous header  // the row before, if it could be a header
	unread   string
	rest     io.Reader // set when the search is over
}

// maxPreambleLines is how far down the header can be.
const maxPreambleLines = 50

func (p *preamble) Read(buf []byte) (int, error) {
	for p.unread == "" {
		switch {
		case p.header != nil:
			return 0, io.EOF
		case p.rest != nil:
			return p.rest.Read(buf)
		}
		if err := p.readLine(); err != nil {
			return 0, err
		}
	}
	n := copy(buf, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

func (p *preamble) readLine() error {
	line, err := p.lines.next()
	if err != nil && line == "" {
		return err
	}
	if err != nil || p.count >= maxPreambleLines {
		p.lines.unread(line)
		p.rest = p.lines.rest()
		if err != nil && !errors.Is(err, errLongLine) {
			p.rest = io.MultiReader(strings.NewReader(line), failingReader{err})
		}
		return nil
	}
	h, r, err := p.bestHeader(line)
	if err != nil {
		return err
	}
	p.unread = r.text
	p.count += len(r.lines)
	isData := h.isRowUnder(p.previous)
	p.notUTF8 = p.notUTF8 || h.filled > 1 && !isData && !utf8.ValidString(r.text)
	switch {
	case isData:
	case h.hasSecrets() && p.beginsTable(h, r):
		p.header = &h
	case h.filled > 0 || strings.Trim(line, delimiters+" \r\n") == "":
		p.previous = h
	}
	return nil
}

// beginsTable reports whether a row that has a sensitive name is a table's header.
//
// Input that is not known to be a table is most often a log, whose lines can have a comma or
// a bar and the word "password" too. Read as a table, a log would lose what spans its lines,
// such as a private key. So there the row must look like a header, and a row must follow it.
func (p *preamble) beginsTable(h header, r row) bool {
	if p.isTable {
		return h.filled > 1 || len(r.cells) == 1 && !p.isTitle()
	}
	hasComposePrefix := h.delimiter == '|' && strings.Contains(r.text, " | ")
	return h.filled > 1 && !hasComposePrefix && !h.isLogLine() && p.rowFollows(h.delimiter)
}

// isLogText reports whether a cell reads as part of a log's line, such as a time or a sentence,
// and not as a column's name.
func isLogText(cell string) bool {
	const maxWords = 4
	withoutNote, _, _ := strings.Cut(cell, "(")
	words := strings.Fields(withoutNote)
	if len(words) < 2 {
		return false
	}
	first, _ := utf8.DecodeRuneInString(words[0])
	return len(words) > maxWords || !unicode.IsLetter(first) || strings.ContainsAny(withoutNote, ":[")
}

// rowFollows reports whether the next line that is not empty has the delimiter, or begins with
// a quoted cell, which can go on in later lines. It reads no further than that, since a log's
// next line may be a long time coming.
func (p *preamble) rowFollows(delimiter byte) bool {
	var next []string
	defer func() { p.lines.unread(next...) }()
	for len(next) < maxPreambleLines {
		line, err := p.lines.next()
		if line != "" {
			next = append(next, line)
		}
		if err != nil || strings.TrimSpace(line) != "" {
			return strings.IndexByte(line, delimiter) >= 0 || strings.HasPrefix(line, `"`)
		}
	}
	return false
}

// isTitle tells "User passwords" above a table from the name of its only column:
// under a title, several of the next lines have a delimiter.
func (p *preamble) isTitle() bool {
	const lookahead = 5
	var next []string
	hasDelimiter := 0
	for len(next) < lookahead {
		line, err := p.lines.next()
		if line != "" {
			next = append(next, line)
		}
		if strings.ContainsAny(line, delimiters) {
			hasDelimiter++
		}
		if err != nil {
			break
		}
	}
	p.lines.unread(next...)
	return hasDelimiter >= 2
}

// bestHeader reads the row that begins with line, with the delimiter that gives it
// the most names. If it has none, the header is zero.
func (p *preamble) bestHeader(line string) (header, row, error) {
	best, bestRow := header{}, row{text: line, lines: []string{line}}
	for _, delimiter := range []byte(delimiters) {
		r := row{text: line, lines: []string{line}}
		r.cells, _ = splitRow(line, delimiter, true)
		if p.isTable { // Only then can a name go on in the next line. A log's lines do not wait.
			var err error
			r, err = p.lines.readRow(line, delimiter)
			if err != nil {
				return header{}, row{}, err
			}
			p.lines.unread(r.lines[1:]...)
		}
		h := parseHeader(p.redactor, r, delimiter)
		if h.isPlausible(p.isTable) && h.filled > best.filled {
			best, bestRow = h, r
		}
	}
	p.lines.discard(len(bestRow.lines) - 1)
	return best, bestRow, nil
}

type failingReader struct{ err error }

func (r failingReader) Read([]byte) (int, error) { return 0, r.err }
