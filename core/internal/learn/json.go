package learn

import (
	"bytes"
	"encoding/json"
)

// jsonParser follows the names of a JSON document, or of several in a row.
type jsonParser[F Field[F]] struct {
	sink[F]
	open    []container[F] // the objects and arrays around the position, outermost first
	tooDeep int            // how many more are open past maxDepth
	field   F              // of the next value
	isName  bool           // the next string, or the one being read, is a member's name

	inString bool
	escaped  bool   // the last byte of the string was a backslash that begins an escape
	text     []byte // the string or number being read, if it is a name or sensitive
}

type container[F any] struct {
	field    F
	isObject bool
}

func (j *jsonParser[F]) write(p []byte) {
	for len(p) > 0 {
		if j.inString {
			p = j.readString(p)
			continue
		}
		j.readByte(p[0])
		p = p[1:]
	}
}

// end learns a string that was cut short, which a handler's error may still quote.
func (j *jsonParser[F]) end() {
	if j.inString {
		j.endString()
	}
	j.endNumber()
}

// readByte reads a byte that is outside any string.
func (j *jsonParser[F]) readByte(c byte) {
	if '0' <= c && c <= '9' {
		if j.field.Sensitive() && len(j.text) < maxText {
			j.text = append(j.text, c)
		}
		return
	}
	j.endNumber()
	switch c {
	case '"':
		j.inString = true
	case '{', '[':
		j.isName = c == '{'
		if len(j.open) == maxDepth {
			j.tooDeep++
		} else {
			j.open = append(j.open, container[F]{j.field, j.isName})
		}
	case '}', ']':
		if j.tooDeep > 0 {
			j.tooDeep--
		} else if len(j.open) > 0 {
			j.open = j.open[:len(j.open)-1]
		}
		j.field = j.innermost().field
	case ',':
		j.field = j.innermost().field
		j.isName = j.innermost().isObject
	case ':':
		j.isName = false
	}
}

func (j *jsonParser[F]) innermost() container[F] {
	if len(j.open) == 0 {
		return container[F]{field: j.record}
	}
	return j.open[len(j.open)-1]
}

func (j *jsonParser[F]) endNumber() {
	if len(j.text) > 0 {
		j.offer(j.field, string(j.text))
		j.text = j.text[:0]
	}
}

// readString reads p up to the next quote, and returns what follows that quote.
func (j *jsonParser[F]) readString(p []byte) []byte {
	content, rest, hasQuote := cutByte(p, '"')
	// A quote after an odd number of backslashes is part of the string.
	backslashes := len(content) - len(bytes.TrimRight(content, `\`))
	continuesRun := backslashes == len(content) && j.escaped
	j.escaped = (backslashes%2 == 1) != continuesRun
	closes := hasQuote && !j.escaped
	if hasQuote && j.escaped {
		content = p[:len(content)+1]
		j.escaped = false
	}
	if j.isName || j.field.Sensitive() {
		j.text = appendLimited(j.text, content)
	}
	if closes {
		j.endString()
	}
	return rest
}

func (j *jsonParser[F]) endString() {
	text := unescape(j.text)
	if j.isName {
		j.field = j.innermost().field.Child(text)
	} else {
		j.offer(j.field, text)
	}
	j.inString, j.text = false, j.text[:0]
}

// unescape returns the string that has this content between its quotes. Content
// that is not valid is returned as it is.
func unescape(content []byte) string {
	if bytes.IndexByte(content, '\\') < 0 {
		return string(content)
	}
	var text string
	err := json.Unmarshal([]byte(`"`+string(content)+`"`), &text)
	if err != nil {
		return string(content)
	}
	return text
}
