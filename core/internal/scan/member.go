package scan

import "github.com/belay/belay/core/internal/keys"

// member is a label and its separator inside an object, in any syntax: JSON,
// YAML, TOML, logfmt, XML attributes, protobuf text or Go's formatted output.
type member struct {
	start, end int // of the label, without quotes
	sep        int // where the colon or equals sign is
}

func (m member) label(s string) string { return s[m.start:m.end] }

func (m member) inQuotes(s string) bool { return at(s, m.end) == '"' }

// from returns where the member begins, with its opening quote.
func (m member) from(s string) int {
	if is(at(s, m.end), quote) {
		return max(0, m.start-1)
	}
	return m.start
}

// memberAt returns the member whose separator is at s[sep]. Its label can be empty.
func memberAt(s string, sep int) member {
	const maxLabel = 4 * keys.MaxLen
	end := skipBack(s, sep, sep-maxGap, blank)
	if at(s, end-1) == ']' { // PHP's [name] =>
		end--
	}
	q := at(s, end-1)
	if !is(q, quote) {
		return member{skipBack(s, end, end-maxLabel, nameChar), end, sep}
	}
	end--
	start := end
	for start > max(0, end-maxLabel) && s[start-1] != q && s[start-1] != '\n' {
		start--
	}
	return member{start, end, sep}
}

// memberBefore returns the member whose value begins at s[i], if there is one.
func memberBefore(s string, i int) (member, bool) {
	sep := skipTypesBack(s, skipBack(s, i, i-maxGap, blank)) - 1
	if at(s, sep) == '>' && at(s, sep-1) == '=' {
		sep--
	}
	if !oneOf(at(s, sep), ":=") {
		return member{}, false
	}
	m := memberAt(s, sep)
	return m, m.start < m.end
}

// leadingMember returns the member that begins at s[i], if there is one.
func leadingMember(s string, i int) (member, bool) {
	start, end := i, skipAtMost(s, i, 4*keys.MaxLen, nameChar|slash)
	after := end
	if q := at(s, i); is(q, quote) {
		start = i + 1
		end = nextQuote(s, i+1, q)
		after = end + 1
	}
	sep := skipAtMost(s, min(after, len(s)), maxGap, blank)
	return member{start, end, sep}, end > start && oneOf(at(s, sep), ":=")
}

// memberWalker goes through the members of one object, to the right or to the
// left. It passes over strings and over whatever is nested in brackets, and so
// needs to know nothing else of the syntax.
type memberWalker struct {
	s   string
	pos int
	// depth counts the brackets between the object and pos. It is negative once
	// the walker has left the object.
	depth int
	// unpaired is set once a quote has had no partner. Later ones are not tried.
	unpaired bool
	// searched is how many bytes were read in looking for that partner.
	searched int
}

// cost returns how many bytes the walker has read since it was at from, for [Scanner.spend].
func (w *memberWalker) cost(from int) int {
	read := max(w.pos-from, from-w.pos) + w.searched
	w.searched = 0
	return read
}

// next returns the next member to the right, within the line.
func (w *memberWalker) next() (member, bool) {
	s := w.s
	for w.depth >= 0 && w.pos < len(s) {
		i := w.pos
		w.pos++
		switch c := s[i]; {
		case is(c, opener):
			w.depth++
		case is(c, closer):
			if closesBracket(s, i) {
				w.depth--
			}
		case c == '>' && at(s, i+1) == '<': // the end of an XML tag
			w.depth = -1
		case is(c, quote) && !escapedAt(s, i):
			w.skipString(i)
		case w.depth == 0 && (c == ':' || c == '='):
			return memberAt(s, i), true
		}
	}
	return member{}, false
}

func (w *memberWalker) skipString(i int) {
	s := w.s
	isApostrophe := is(at(s, i-1), alnum) && quotePrefix(s, i-1) == 0
	if isApostrophe || w.unpaired {
		return
	}
	end := nextQuote(s, i+1, s[i])
	w.unpaired = end == len(s)
	if w.unpaired {
		w.searched = end - i
	} else {
		w.pos = end + 1
	}
}

// previous returns the next member to the left. It goes on to an earlier line
// only inside brackets or after a comma.
func (w *memberWalker) previous() (member, bool) {
	s := w.s
	for w.depth >= 0 && w.pos > 0 {
		w.pos--
		i := w.pos
		switch c := s[i]; {
		case is(c, closer):
			if closesBracket(s, i) {
				w.depth++
			}
		case is(c, opener):
			w.depth--
		case c == '<' && at(s, i-1) == '>', c == '\n' && w.depth == 0 && !oneOf(lastByte(s[max(0, i-maxGap):i], 0), ",{"):
			w.depth = -1
		case is(c, quote) && !escapedAt(s, i):
			w.skipStringBack(i)
		case w.depth == 0 && (c == ':' || c == '='):
			return memberAt(s, i), true
		}
	}
	return member{}, false
}

func (w *memberWalker) skipStringBack(end int) {
	s := w.s
	if is(at(s, end+1), alnum) || w.unpaired {
		return
	}
	i := end - 1
	for i >= 0 && s[i] != '\n' && (s[i] != s[end] || escapedAt(s, i)) {
		i--
	}
	w.unpaired = i < 0 || s[i] == '\n'
	if w.unpaired {
		w.searched = end - i
	} else {
		w.pos = i
	}
}
