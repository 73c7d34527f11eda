package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// encoding/csv changes quotes and line endings, and a redacted file must keep all
// its other bytes. So rows are split here, into cells that remember their place.

// maxRowLen is the most bytes that one row of a table can have.
const maxRowLen = 1 << 20

var errLongLine = fmt.Errorf("it is longer than %d bytes; to read the file as plain text, use --format text", maxRowLen)

// lineReader reads lines that end in LF, CR LF or CR, and can take them back.
type lineReader struct {
	in       *bufio.Reader
	returned []string // read again, last first
}

// next returns the next line with its ending. The error is io.EOF if there is none.
func (r *lineReader) next() (string, error) {
	if last := len(r.returned) - 1; last >= 0 {
		line := r.returned[last]
		r.returned = r.returned[:last]
		return line, nil
	}
	var line []byte
	for len(line) < maxRowLen {
		c, err := r.in.ReadByte()
		if err != nil {
			if errors.Is(err, io.EOF) && len(line) > 0 {
				err = nil
			}
			return string(line), err
		}
		line = append(line, c)
		if c == '\n' || c == '\r' && !r.atLineFeed() {
			return string(line), nil
		}
	}
	return string(line), errLongLine
}

func (r *lineReader) atLineFeed() bool {
	next, _ := r.in.Peek(1) // The next read meets the error again.
	return string(next) == "\n"
}

// unread makes lines the next ones to be read.
func (r *lineReader) unread(lines ...string) {
	for _, line := range slices.Backward(lines) {
		r.returned = append(r.returned, line)
	}
}

// discard drops the next n lines, which must have been given to unread.
func (r *lineReader) discard(n int) { r.returned = r.returned[:len(r.returned)-n] }

// rest returns all that has not been read.
func (r *lineReader) rest() io.Reader {
	var returned strings.Builder
	for _, line := range slices.Backward(r.returned) {
		returned.WriteString(line)
	}
	return io.MultiReader(strings.NewReader(returned.String()), r.in)
}

// row is a record of a table, which can have several lines.
type row struct {
	text  string
	lines []string
	cells []tableCell
}

// tableCell is the range of a value in its row, without quotes or the blanks around it.
type tableCell struct {
	start, end int
	quoted     bool
}

func (r row) value(i int) string {
	c := r.cells[i]
	if c.quoted {
		return strings.ReplaceAll(r.text[c.start:c.end], `""`, `"`)
	}
	return r.text[c.start:c.end]
}

// width returns the number of cells up to the last one that is not empty.
func (r row) width() int {
	n := len(r.cells)
	for n > 0 && r.cells[n-1].start == r.cells[n-1].end {
		n--
	}
	return n
}

// readRow reads the row that begins with the line first.
//
// A quote that does not close where a cell ends is taken for an ordinary
// character, as it is in a file whose writer quotes nothing.
func (r *lineReader) readRow(first string, delimiter byte) (row, error) {
	lines := []string{first}
	cells, isOpen := splitRow(first, delimiter, false)
	text, size := first, len(first)
	// Splitting again costs the whole row, so it waits for a line that can close the cell.
	const maxAttempts = 64
	for attempts := 0; isOpen && size < maxRowLen && attempts < maxAttempts; {
		line, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return row{}, err
		}
		lines = append(lines, line)
		size += len(line)
		if strings.Contains(strings.ReplaceAll(line, `""`, ""), `"`) {
			attempts++
			text = strings.Join(lines, "")
			cells, isOpen = splitRow(text, delimiter, false)
		}
	}
	if isOpen || cells == nil {
		r.unread(lines[1:]...)
		lines, text = lines[:1], first
		cells, _ = splitRow(first, delimiter, true)
	}
	return row{text, lines, cells}, nil
}

// splitRow returns the cells of text. If text ends inside quotes, isOpen is set; if
// it has a stray quote, the cells are nil. With lenient set, neither happens.
func splitRow(text string, delimiter byte, lenient bool) (cells []tableCell, isOpen bool) {
	text = strings.TrimRight(text, "\r\n")
	i := len(text) - len(strings.TrimPrefix(text, "\ufeff"))
	for {
		i = skipSpaces(text, i)
		c, next := tableCell{start: i}, len(text)
		if n := strings.IndexByte(text[i:], delimiter); n >= 0 {
			next = i + n
		}
		c.end = i + len(strings.TrimRight(text[i:next], " "))
		if strings.HasPrefix(text[i:], `"`) {
			closing := closingQuote(text, i+1)
			after := skipSpaces(text, min(closing+1, len(text)))
			switch {
			case closing < len(text) && (after == len(text) || text[after] == delimiter):
				c, next = tableCell{i + 1, closing, true}, after
			case !lenient:
				return nil, closing == len(text)
			}
		}
		cells = append(cells, c)
		if next == len(text) {
			return cells, false
		}
		i = next + 1
	}
}

func skipSpaces(text string, i int) int { return len(text) - len(strings.TrimLeft(text[i:], " ")) }

// closingQuote returns the position of the first quote from i on that is not
// doubled, or len(text).
func closingQuote(text string, i int) int {
	for ; i < len(text); i++ {
		if strings.HasPrefix(text[i:], `""`) {
			i++
		} else if text[i] == '"' {
			return i
		}
	}
	return len(text)
}
