package rulefile

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// excelHint begins a file whose separator, which follows it, Excel is to be told.
const excelHint = "sep="

// maxHeadingLine is how many of a list's first values are checked for being a column's heading.
const maxHeadingLine = 3

// addLines reads a list: one value on each line, with blank lines and comments.
func (l *list) addLines(s *source) {
	at, values := place{source: s}, 0
	for line := range strings.Lines(s.text) {
		at.line++
		text, problem := l.valueIn(line)
		isBlank := text == "" && problem == ""
		isHint := at.line == 1 && text == excelHint
		if isBlank || isHint {
			continue
		}
		values++
		switch {
		case problem != "":
			l.fail(at, "%s", problem)
		case values > maxHeadingLine || !l.isHeading(text):
			l.add(text, at)
		case !l.isFreeText() && values == 1:
			values = 0 // The first line is a heading, and cannot be mistaken for a value.
		default:
			l.fail(at, `%q looks like a column's heading; put "#" before it, and before any title above it (a real value of this name can go in the rule file)`, text)
		}
	}
	if values == 0 && !s.marked() {
		l.fail(place{s, 0}, `the list is empty; if that is meant, give it the line "%s"`, endMark)
	}
}

// isFreeText reports whether any word could be one of the field's values.
func (l *list) isFreeText() bool { return l.field == "accounts" || l.field == "nicknames" }

var headings = map[string][]string{
	"accounts":   {"account", "account id", "user id", "id"},
	"nicknames":  {"nickname", "username", "name"},
	"ips":        {"ip", "ip address", "address", "cidr", "prefix", "network"},
	"locations":  {"location", "country", "country code"},
	"methods":    {"method"},
	"routes":     {"route", "path"},
	"bank_cards": {"bank card", "card", "card number"},
}

func (l *list) isHeading(text string) bool {
	return slices.ContainsFunc(headings[l.field], func(h string) bool { return sameName(h, text) || sameName(h+"s", text) })
}

func isPadding(c rune) bool {
	return unicode.IsSpace(c) || c == '\ufeff' || c == '\u200b' || strings.ContainsRune(separators, c)
}

// valueIn returns a line's value, or "" if it has none.
func (l *list) valueIn(line string) (text, problem string) {
	const columns = "the line has more than one column; keep one value on each line, in quotes if it has a comma or a semicolon"
	if strings.HasPrefix(strings.TrimSpace(line), "; ") {
		return "", ""
	}
	line = strings.TrimFunc(line, isPadding)
	if isLostCell(line) {
		return "", "a spreadsheet has put an error or a rounded number in place of this value; export the column as text"
	}
	if inner, ok := strings.CutPrefix(line, `"`); ok {
		end := strings.Index(strings.ReplaceAll(inner, `""`, "  "), `"`)
		if end < 0 {
			return "", "a quote is not closed"
		}
		if rest := strings.TrimLeftFunc(inner[end+1:], isPadding); rest != "" && rest[0] != '#' {
			return "", columns
		}
		return strings.TrimSpace(strings.ReplaceAll(inner[:end], `""`, `"`)), ""
	}

	if i := l.commentStart(line); i >= 0 {
		isAmbiguous := i > 0 && l.field == "nicknames" && !strings.HasPrefix(line[i:], "# ")
		if isAmbiguous {
			return "", `"#" could be part of the nickname or begin a comment; put the nickname in quotes, or a space after "#"`
		}
		line = strings.TrimRightFunc(line[:i], isPadding)
	}
	if strings.ContainsAny(line, separators) {
		return "", columns
	}
	isOneWord := l.field == "accounts" || l.field == "locations"
	if isOneWord && strings.Contains(line, " ") && !l.isHeading(line) {
		return "", `the line has a space; put "#" before a title, and a value that has a space in quotes`
	}
	return line, ""
}

// commentStart returns where a line's comment begins, or -1. An account or a nickname can hold
// a "#", so there a comment must follow a space. Published lists of networks have comments
// after a semicolon.
func (l *list) commentStart(line string) int {
	for i, c := range line {
		followsSpace := i > 0 && line[i-1] == ' '
		startsWord := i == 0 || followsSpace || line[i-1] == '\t'
		switch {
		case c == '#' && (startsWord || !l.isFreeText()):
			return i
		case c == ';' && followsSpace && l.field == "ips":
			return i
		}
	}
	return -1
}

// lostCell matches what a spreadsheet writes in place of a value that it has lost.
var lostCell = regexp.MustCompile(`^(?:#N/A|#(?:DIV/0|NAME|NULL|NUM|REF|SPILL|VALUE)[!?]|\d[.,]\d+E\+\d+)$`)

func isLostCell(line string) bool {
	return strings.ContainsAny(line, "#+") && lostCell.MatchString(line)
}
