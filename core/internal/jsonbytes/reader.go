package jsonbytes

import "strings"

// Reader steps through JSON from left to right. It does not check the syntax, and
// passes over commas and colons like white space. On text that is not JSON its
// results mean nothing, but it always advances and never panics.
type Reader struct{ rest string }

// NewReader returns a Reader at the start of text.
func NewReader(text string) Reader { return Reader{text} }

// Peek returns the first byte of the next token, or zero at the end.
func (r *Reader) Peek() byte {
	for ; r.rest != ""; r.rest = r.rest[1:] {
		if c := r.rest[0]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
	return 0
}

// Enter steps into the next value if that opens with the given bracket, and
// reports whether it does.
func (r *Reader) Enter(bracket byte) bool {
	if r.Peek() != bracket {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

// More reports whether the object or array that was entered last has another
// member or element. If not, it steps out.
func (r *Reader) More() bool {
	return r.Peek() != 0 && !r.Enter('}') && !r.Enter(']')
}

// Next returns the next name or value, whole and as it is written.
func (r *Reader) Next() string {
	r.Peek()
	start := r.rest
	for depth := 0; r.Peek() != 0; {
		switch r.token()[0] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		if depth <= 0 {
			break
		}
	}
	return start[:len(start)-len(r.rest)]
}

// token returns the bracket, string, number or word that Peek has found.
func (r *Reader) token() string {
	s, end := r.rest, 1
	switch s[0] {
	case '{', '[', '}', ']':
	case '"':
		for end < len(s) && s[end] != '"' {
			if s[end] == '\\' {
				end++
			}
			end++
		}
		end = min(end+1, len(s))
	default:
		for end < len(s) && s[end] > ' ' && s[end] != ',' && s[end] != '}' && s[end] != ']' {
			end++
		}
	}
	r.rest = s[end:]
	return s[:end]
}

// AppendSeparator appends a comma, unless dst ends where an object or array opens.
func AppendSeparator(dst []byte) []byte {
	if n := len(dst); n == 0 || dst[n-1] == '{' || dst[n-1] == '[' {
		return dst
	}
	return append(dst, ',')
}

// Scalars calls visit with the text of each string and number in a JSON value,
// but not of its members' names. The start and end say where it is written.
func Scalars(value string, visit func(text string, start, end int)) {
	for r := NewReader(value); r.Peek() != 0; {
		token := r.token()
		isName := strings.HasPrefix(strings.TrimLeft(r.rest, " \t\r\n"), ":")
		isNumber := token[0] == '-' || '0' <= token[0] && token[0] <= '9'
		if isNumber || token[0] == '"' && !isName {
			end := len(value) - len(r.rest)
			visit(Unquote(token), end-len(token), end)
		}
	}
}

// AppendReplaced appends a JSON value, in which each string or number that replace
// changes becomes a string.
func AppendReplaced(dst []byte, value string, replace func(text string) string) []byte {
	copied := 0
	Scalars(value, func(text string, start, end int) {
		if replacement := replace(text); replacement != text {
			dst = AppendString(append(dst, value[copied:start]...), replacement)
			copied = end
		}
	})
	return append(dst, value[copied:]...)
}
