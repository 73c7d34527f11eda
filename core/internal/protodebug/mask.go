package protodebug

import (
	"strings"

	"github.com/belay/belay/core/internal/jsonbytes"
)

// AppendJSON appends a message in JSON. For the value of each redacted field it
// calls appendMask with that value as it is written.
func (m *Message) AppendJSON(dst []byte, message string, appendMask func(dst []byte, value string) []byte) []byte {
	c := jsonCopier{Reader: jsonbytes.NewReader(message), out: dst, appendMask: appendMask}
	c.copy(field{message: m})
	return c.out
}

type jsonCopier struct {
	jsonbytes.Reader
	out        []byte
	appendMask func(dst []byte, value string) []byte
}

// copy copies the value of f.
func (c *jsonCopier) copy(f field) {
	switch {
	case f.redacted:
		c.out = c.appendMask(c.out, c.Next())
	case f.message != nil && c.Enter('['):
		c.out = append(c.out, '[')
		for c.More() {
			c.out = jsonbytes.AppendSeparator(c.out)
			c.copy(f)
		}
		c.out = append(c.out, ']')
	case f.message != nil && c.Enter('{'):
		c.out = append(c.out, '{')
		for c.More() {
			name := c.Next()
			c.out = append(append(jsonbytes.AppendSeparator(c.out), name...), ':')
			if f.isMap {
				name = "value"
			}
			c.copy(f.message.field(jsonbytes.Unquote(name)))
		}
		c.out = append(c.out, '}')
	default:
		c.out = append(c.out, c.Next()...)
	}
}

// Text returns a message in the text format, which is what its String method
// gives. The value of each redacted field becomes what mask returns for it.
func (m *Message) Text(message string, mask func(value string) string) string {
	var out strings.Builder
	copied := 0
	open := []*Message{m} // the messages around the position, outermost first
	var named field       // the field whose value comes next
	isValue := false      // whether the last token was a colon
	for start, end := nextToken(message, 0); start < end; start, end = nextToken(message, end) {
		token := message[start:end]
		switch {
		case token == ":":
			isValue = true
			continue
		case named.redacted && (isValue || token == "{"):
			end = valueEnd(message, start)
			out.WriteString(message[copied:start])
			out.WriteString(`"` + mask(jsonbytes.Unquote(message[start:end])) + `"`)
			copied, named = end, field{}
		case token == "{":
			open = append(open, named.message)
		case token == "}":
			open = open[:max(1, len(open)-1)]
		case !isValue:
			named = open[len(open)-1].field(token)
		}
		isValue = false
	}
	return out.String() + message[copied:]
}

// nextToken finds the first bracket, colon, quoted string or word from i on. At the
// end of s, start and end are equal.
func nextToken(s string, i int) (start, end int) {
	const spaces, punctuation = " \t\r\n,", "{}[]:"
	for i < len(s) && strings.IndexByte(spaces, s[i]) >= 0 {
		i++
	}
	switch {
	case i == len(s):
		return i, i
	case s[i] == '"':
		quoted := jsonbytes.NewReader(s[i:])
		return i, i + len(quoted.Next())
	case strings.IndexByte(punctuation, s[i]) >= 0:
		return i, i + 1
	}
	if n := strings.IndexAny(s[i:], spaces+punctuation); n >= 0 {
		return i, i + n
	}
	return i, len(s)
}

// valueEnd returns the end of the scalar, message or list that begins at s[i].
func valueEnd(s string, i int) int {
	for depth := 0; ; {
		start, end := nextToken(s, i)
		switch s[start:end] {
		case "{", "[":
			depth++
		case "}", "]":
			depth--
		}
		if depth <= 0 || start == end {
			return end
		}
		i = end
	}
}
