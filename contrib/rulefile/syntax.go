package rulefile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"
)

// surrogatePair matches other escapes too, so as not to begin in the middle of one.
var surrogatePair = regexp.MustCompile(`\\u[dD][89abAB]..\\u[dD][c-fC-F]..|\\.`)

// root parses the rule file, and returns its top node. It reports the problem and returns nil if
// the file is not exactly one YAML document.
func (p *parser) root() *yaml.Node {
	text := p.main.text
	if json.Valid([]byte(text)) { // YAML reads all of JSON but its escapes for emoji.
		text = surrogatePair.ReplaceAllStringFunc(text, func(escape string) string {
			if len(escape) > 2 {
				_ = json.Unmarshal([]byte(`"`+escape+`"`), &escape) // The whole is valid.
			}
			return escape
		})
	}
	var document, next yaml.Node
	loader, err := yaml.NewLoader(strings.NewReader(text))
	if err == nil {
		err = loader.Load(&document)
	}
	if err == nil {
		err = loader.Load(&next)
		if errors.Is(err, io.EOF) {
			return document.Content[0]
		}
	}
	switch {
	case err == nil:
		p.fail(p.at(&next), "a second YAML document begins here, and a file can have only one")
	case errors.Is(err, io.EOF):
		p.fail(place{p.main, 0}, noRules)
	default:
		line, cause := p.main.syntaxError(err)
		p.fail(place{p.main, line}, "%s", cause)
	}
	return nil
}

// noBreakSpace finds one where YAML needs a plain space.
var noBreakSpace = regexp.MustCompile(`(?m)(?:^ *-?|^[ -]*\w+:)\x{a0}`)

// bareRoute finds a route whose braces YAML takes for a mapping.
var bareRoute = regexp.MustCompile(`(?:[\[,]|routes:)\s*/[^\s"',]*\{`)

// syntaxError says why YAML's parser failed. That often names only a later effect.
func (s *source) syntaxError(err error) (line int, cause string) {
	lineAt := func(offset int) int { return 1 + strings.Count(s.text[:offset], "\n") }
	if at := noBreakSpace.FindStringIndex(s.text); at != nil {
		return lineAt(at[0]), "this line has a no-break space, as text from a web page can; type a plain one"
	}
	if strings.EqualFold(filepath.Ext(s.path), ".json") {
		if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(s.text), new(struct{}))); ok {
			at := max(0, int(bad.Offset)-1)
			cause = "this is not JSON: " + bad.Error()
			if strings.HasPrefix(s.text[at:], "/") {
				cause += "; JSON has no comments"
			} else if strings.HasSuffix(strings.TrimSpace(s.text[:at]), ",") && strings.ContainsAny(s.text[at:at+1], "]}") {
				cause += "; remove the comma before it"
			}
			return lineAt(at), cause
		}
	}
	bad, ok := errors.AsType[*yaml.LoadError](err)
	switch {
	case !ok:
		return 0, withoutCards(err.Error())
	case bareRoute.MatchString(lineOf(s.text, bad.Mark.Line)):
		return bad.Mark.Line, `put a route that has braces in quotes, as in ["/orders/{id}"]`
	case bad.ContextMsg == "":
		return bad.Mark.Line, withoutCards(bad.Message)
	case strings.HasPrefix(lineOf(s.text, bad.Mark.Line), "\t") && !strings.HasPrefix(strings.TrimSpace(s.text), "{"):
		return bad.Mark.Line, "YAML is indented with spaces, and this line has a tab"
	default:
		return bad.Mark.Line, fmt.Sprintf("%s, %s from line %d", withoutCards(bad.Message), bad.ContextMsg, bad.ContextMark.Line)
	}
}

// lineOf returns a line of text, without the spaces before it.
func lineOf(text string, n int) string {
	for line := range strings.Lines(text) {
		n--
		if n == 0 {
			return strings.TrimLeft(line, " ")
		}
	}
	return ""
}
