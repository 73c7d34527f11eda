package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/core/redact"
)

// The values of --format.
const (
	formatAuto = "auto"
	formatText = "text"
	formatCSV  = "csv"
	formatTSV  = "tsv"
)

var formats = []string{formatAuto, formatText, formatCSV, formatTSV}

func hasTableExtension(name string) bool {
	extension := filepath.Ext(strings.TrimSuffix(strings.ToLower(name), ".gz"))
	return extension == ".csv" || extension == ".tsv"
}

// table masks the rows under a header.
type table struct {
	redactor *redact.Redactor
	lines    *lineReader
	header   header
	// confirmed is set once it is sure that the header is one. Until then it can be
	// a line of a log.
	confirmed bool
	line      int // the number of the last line that was read
	// afterGap is set after an empty row, where another table can begin.
	afterGap bool
	// alsoSensitive has the columns of a row that may have been another header. They
	// take effect after that row.
	alsoSensitive []redact.Field
}

// errNotATable means that the first row under a supposed header is no row.
var errNotATable = errors.New("not a table")

// redact calls emit with each row as it is masked, and with the number of its first line.
func (t *table) redact(emit func(text string, line int) error) error {
	for {
		first, err := t.lines.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var r row
		if err == nil {
			r, err = t.lines.readRow(first, t.header.delimiter)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", t.line+1, err)
		}
		if !t.confirmed && r.width() > 0 && len(r.cells) == 1 {
			t.lines.unread(r.lines...)
			return errNotATable
		}
		t.confirmed = t.confirmed || r.width() > 0
		text := r.text
		if t.takeHeader(r) {
			text = t.redactor.String(text)
		} else {
			text = t.maskRow(r)
		}
		if err := emit(text, t.line+1); err != nil {
			return err
		}
		t.line += len(r.lines)
		t.afterGap = r.width() == 0
		t.header.addSensitive(t.alsoSensitive)
		t.alsoSensitive = nil
	}
}

// addSensitive makes a column sensitive if the one at its place in others is.
func (h header) addSensitive(others []redact.Field) {
	for i, other := range others[:min(len(others), len(h.columns))] {
		if other.Sensitive() && !h.columns[i].Sensitive() {
			h.columns[i] = other
		}
	}
}

// takeHeader reports whether r is a header: the same one again, or that of
// another table further down.
//
// A row of data can read like a header too. If it has the old header's width, nothing
// tells the two apart, so the sensitive columns of both readings are masked from there on.
func (t *table) takeHeader(r row) bool {
	old := t.header
	if r.width() == 0 || r.value(0) != old.names[0] && !t.afterGap {
		return false
	}
	for _, delimiter := range []byte(delimiters) {
		candidate := row{text: r.text}
		candidate.cells, _ = splitRow(r.text, delimiter, true)
		h := parseHeader(t.redactor, candidate, delimiter)
		if h.filled < 2 {
			continue
		}
		mayBeAnother := t.afterGap && h.isPlausible(false) && h.hasSecrets()
		hasOtherWidth := len(candidate.cells) != len(old.names) && len(h.names) != len(old.names)
		switch {
		case slices.Equal(h.names, old.names), mayBeAnother && hasOtherWidth:
			t.header = h
			return true
		case mayBeAnother && delimiter == old.delimiter && !h.hasNumber():
			t.alsoSensitive = h.columns
		}
	}
	return false
}

func (t *table) maskRow(r row) string {
	var out strings.Builder
	done, extra := 0, max(0, r.width()-len(t.header.columns))
	for i, c := range r.cells {
		masked, changed := maskCell(t.fieldOf(r, i, extra), r.value(i))
		if !changed {
			continue
		}
		needsQuotes := !c.quoted && strings.IndexByte(masked, t.header.delimiter) >= 0
		if c.quoted || needsQuotes {
			masked = strings.ReplaceAll(masked, `"`, `""`)
		}
		if needsQuotes {
			masked = `"` + masked + `"`
		}
		out.WriteString(r.text[done:c.start] + masked)
		done = c.end
	}
	return out.String() + r.text[done:]
}

// fieldOf returns the field for cell i of a row with extra cells too many.
//
// A row with too many cells has a delimiter in a value with no quotes, and nothing
// says in which. So a cell is sensitive if any column that it could be part of is.
func (t *table) fieldOf(r row, i, extra int) redact.Field {
	columns := t.header.columns
	for _, column := range columns[min(max(0, i-extra), len(columns)):min(i+1, len(columns))] {
		if column.Sensitive() {
			return column
		}
	}
	if i >= len(columns) {
		return t.redactor.Record().Child("")
	}
	field, _ := columns[i].Among(min(len(columns), len(r.cells)), func(k int) (name, text string) {
		return t.header.names[k], r.value(k)
	})
	return field
}

func maskCell(field redact.Field, value string) (string, bool) {
	// A count, as in a column called "tokens", is no secret.
	if n, err := strconv.ParseInt(value, 10, 64); err == nil && strconv.FormatInt(n, 10) == value {
		return field.Int(n)
	}
	return field.Text(value)
}

// redactTable reads text that may be a table. What stands above the header, and
// any text that has none, is read as plain text.
func (j *redaction) redactTable(name string, text io.Reader, isTable bool) error {
	lines := &lineReader{in: bufio.NewReader(text)}
	above := &preamble{redactor: j.redactor, lines: lines, isTable: isTable}
	if err := j.redactText(name, above, 0); err != nil {
		return err
	}
	if isTable && above.notUTF8 {
		j.cmd.PrintErrf("belay: %s: the header is not UTF-8, so only its English names are understood; save the file as UTF-8\n", printable(name))
	}
	if above.header == nil {
		return nil
	}

	out := bufio.NewWriter(output{j.cmd.OutOrStdout()})
	t := table{redactor: j.redactor, lines: lines, header: *above.header, confirmed: isTable, line: above.count}
	j.fired = nil
	err := t.redact(func(text string, line int) error {
		err := j.emitRow(out, name, text, line)
		if err != nil || lines.in.Buffered() > 0 {
			return err
		}
		return out.Flush() // The next row may be long in coming.
	})
	if flushErr := out.Flush(); flushErr != nil {
		return flushErr
	}
	if errors.Is(err, errNotATable) {
		return j.redactText(name, lines.rest(), t.line)
	}
	return err
}

// emitRow writes a masked row, or with --check what was found in it.
func (j *redaction) emitRow(out io.Writer, name, text string, line int) error {
	if !j.check {
		_, err := io.WriteString(out, text)
		return err
	}
	fired := j.fired
	j.fired = nil
	for _, d := range fired {
		if err := j.report(out, name, redact.Finding{Line: line, Detector: d}); err != nil {
			return err
		}
	}
	return nil
}
