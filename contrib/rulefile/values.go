package rulefile

import (
	"path/filepath"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"
)

// list collects the values of one field.
type list struct {
	*parser
	field  string
	texts  []string
	places []place
}

// values reads a field: a value, a {file: path}, or a sequence of those.
func (p *parser) values(n *yaml.Node, field string) ([]string, []place) {
	l, items := list{parser: p, field: field}, []*yaml.Node{n}
	n = resolve(n)
	if n.Kind == yaml.SequenceNode {
		items = n.Content
	}
	for _, item := range items {
		if !p.spend(1) {
			break
		}
		if target := resolve(item); target.Kind == yaml.MappingNode {
			l.addMapping(target)
		} else if text, ok := p.scalar(item, field); ok {
			l.addScalar(text, p.at(item), target.Style)
		}
	}
	return l.texts, l.places
}

func (l *list) addScalar(text string, at place, style yaml.Style) {
	const quoted = yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle
	hasSeparator := strings.ContainsAny(text, separators)
	hasStraySpace := strings.Contains(text, " ") && l.field != "nicknames" && l.field != "bank_cards"
	continuesItem := strings.Contains(text, " - ") // An item indented too far continues the one above.
	switch {
	case style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		l.fail(at, `%s has a block of text; put "- " before each value`, l.field)
	case style&quoted != 0 && (l.field != "locations" || !hasSeparator):
		l.add(text, at)
	case hasSeparator || hasStraySpace || continuesItem:
		l.fail(at, "%s seems to have several values in one; write [a, b] for several, or put a name that has a space or a comma in quotes", l.field)
	default:
		l.add(text, at)
	}
}

func (l *list) addMapping(n *yaml.Node) {
	// YAML reads the address 2001:db8:: as the key "2001:db8:" with no value.
	pair := n.Content
	isAddress := l.field == "ips" && len(pair) == 2 && strings.HasSuffix(pair[0].Value, ":") && pair[1].Value == ""
	if isAddress {
		l.add(pair[0].Value+":", l.at(n))
		return
	}
	before := len(l.problems)
	name := l.fields(n, "a mapping in "+l.field, "file")["file"]
	if name == nil {
		if len(l.problems) == before {
			l.fail(l.at(n), "%s needs values, or {file: path}", l.field)
		}
		return
	}
	path, ok := l.scalar(name, "file")
	if !ok {
		return
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(l.main.path), path)
	}
	s, ok := l.open(path, maxListBytes, resolve(name))
	if ok && l.spend(strings.Count(s.text, "\n")) {
		l.addLines(s)
	}
}

// add refuses a card that would lose more than its spacing in being reduced to digits.
func (l *list) add(text string, at place) {
	isCardNumber := l.field == "bank_cards" && !strings.HasPrefix(strings.ToLower(text), "hmac")
	if isCardNumber && strings.ContainsFunc(text, isForeignToCards) {
		l.fail(at, "a card number can have only digits, spaces and dashes; is this masked, or in a spreadsheet's scientific notation?")
		return
	}
	l.texts = append(l.texts, text)
	l.places = append(l.places, at)
}

func isForeignToCards(c rune) bool {
	return (c < '0' || c > '9') && !unicode.IsSpace(c) && !unicode.Is(unicode.Dash, c)
}

// separators are what spreadsheets put between columns.
const separators = ",;\t"
