package scan

import (
	"math/bits"
	"slices"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/belay/belay/core/internal/prefilter"
)

// maxDepth is how many times text can be encoded and still be read. What lies
// deeper is masked.
const maxDepth = 8

// encoding is a set of things to undo.
type encoding uint8

const (
	escapes  encoding = 1 << iota // \n, \", \u0026, \x1b
	percents                      // %3D
	styles                        // terminal colours, and letters that fold into ASCII
)

const (
	longS  = "\u017f"
	kelvin = "\u212a"
)

// unit decodes what begins at s[i]. It returns the width of that, or zero if it
// stands for itself, and the rune or, for isByte, the byte that it stands for.
// A colour stands for nothing, which is -1.
func unit(s string, i int, enc encoding) (r rune, isByte bool, width int) {
	switch c := s[i]; {
	case c == '\\' && enc&escapes != 0:
		return unescape(s, i)
	case c == '%' && enc&percents != 0:
		if r, ok := hexValue(s, i+1, 2); ok {
			return r, true, 3
		}
	case enc&styles == 0:
	case c == '\x1b' && at(s, i+1) == '[':
		for width = 2; is(at(s, i+width), digit) || at(s, i+width) == ';'; {
			width++
		}
		if oneOf(at(s, i+width), "mK") {
			return -1, false, width + 1
		}
	case begins(s, i, longS):
		return 's', true, len(longS)
	case begins(s, i, kelvin):
		return 'k', true, len(kelvin)
	}
	return 0, false, 0
}

func styledAt(s string, i int) bool {
	_, _, width := unit(s, i, styles)
	return width > 0
}

// shortEscapes gives the byte that each one stands for after a backslash.
var shortEscapes = [256]byte{
	'"': '"', '\\': '\\', '/': '/', '\'': '\'', 'n': '\n', 'r': '\r', 't': '\t', 'b': '\b', 'f': '\f', 'a': '\a', 'v': '\v',
}

// unescape is unit for the backslash at s[i].
func unescape(s string, i int) (r rune, isByte bool, width int) {
	c := at(s, i+1)
	if meaning := shortEscapes[c]; meaning != 0 {
		return rune(meaning), true, 2
	}
	if r, ok := hexValue(s, i+2, 2); ok && c == 'x' {
		return r, true, 4
	}
	r, ok := hexValue(s, i+2, 4)
	if !ok || c != 'u' {
		return 0, false, 0
	}
	const escapeLen = len(`\u0026`)
	if begins(s, i+escapeLen, `\u`) {
		low, _ := hexValue(s, i+escapeLen+2, 4)
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, false, 2 * escapeLen
		}
	}
	return r, false, escapeLen
}

// hexValue returns the number that the n hex digits at s[i] spell, if they are there.
func hexValue(s string, i, n int) (r rune, ok bool) {
	for j := i; j < i+n; j++ {
		switch c := at(s, j); {
		case is(c, digit):
			r = r<<4 | rune(c-'0')
		case is(c, hexLetter):
			r = r<<4 | rune(toLower(c)-'a'+10)
		default:
			return 0, false
		}
	}
	return r, true
}

var unitStarts = [256]encoding{'\\': escapes, '%': percents, '\x1b': styles, 0xc5: styles, 0xe2: styles}

// nextUnitStart returns the first position from i on where a unit may begin, or len(s).
func nextUnitStart(s string, i int, enc encoding) int {
	if enc == escapes {
		return index(s, i, '\\')
	}
	for ; enc == escapes|percents && len(s)-i >= wordLen; i += wordLen {
		next := s[i : i+wordLen]
		if marks := markBytes(next, '\\') | markBytes(next, '%'); marks != 0 {
			return i + bits.TrailingZeros64(marks)/8
		}
	}
	for uint(i) < uint(len(s)) && unitStarts[s[i]]&enc == 0 {
		i++
	}
	return i
}

// nextUnit returns the position, width and meaning of the first unit from i on.
// With none, the position is len(s).
func nextUnit(buf *[utf8.UTFMax]byte, s string, i int, enc encoding) (pos, width int, meaning []byte) {
	for i = nextUnitStart(s, i, enc); i < len(s); i = nextUnitStart(s, i+1, enc) {
		switch r, isByte, width := unit(s, i, enc); {
		case width == 0:
		case isByte:
			return i, width, append(buf[:0], byte(r))
		case r < 0:
			return i, width, nil
		default:
			return i, width, utf8.AppendRune(buf[:0], r)
		}
	}
	return len(s), 0, nil
}

// nextUnitAt returns the position of the first unit from i on, or len(s).
func nextUnitAt(s string, i int, enc encoding) int {
	var buf [utf8.UTFMax]byte
	pos, _, _ := nextUnit(&buf, s, i, enc)
	return pos
}

// escapeMatcher decodes the text around an escape or a percent sign.
//
// The commonest escapes, \" \n \r and \t, are not triggers. What they stand for is in no
// trigger's pattern, and the prefilter knows that a word can begin after them. So a
// text has a trigger before they are decoded if it has one after, and line.match
// calls this matcher there.
var escapeMatcher = matcher{
	detector: Value,
	triggers: func(e *Engine) []trigger {
		escape := pattern{prefilter.Of(`\`), prefilter.Of(`"nrt`).Not()}
		if e.HasPatterns() { // A pattern can look for a quote or a tab.
			escape = escape[:1]
		}
		return anywhere(escape, slices.Concat(prefilter.Exact("%"), run(hex, 2)))
	},
	match: (*line).encoded,
}

// styleMatcher has no function, because line.scan starts the line again when it
// finds a colour.
var styleMatcher = matcher{
	detector: Value,
	triggers: func(*Engine) []trigger {
		return anywhere(prefilter.Exact("\x1b["), prefilter.Exact(longS), prefilter.Exact(kelvin))
	},
}

// decodesToNothing reports whether the stretch between quotes that holds the escape
// at p has no trigger and no known value once it is decoded. That is true of most,
// and is far quicker to find out than to scan the stretch.
func (l *line) decodesToNothing(p int) bool {
	if p < l.trial.end {
		return l.trial.clean
	}
	if l.depth == maxDepth || len(l.patterns) > 0 {
		return false
	}
	start, end := previousQuote(l.s, p)+1, nextQuote(l.s, p, '"')
	text := l.decodeText(l.s[start:end], escapes|percents)
	_, tags := l.next(text, 0)
	l.trial.end = end
	l.trial.clean = tags == 0 && !l.Known(text, l.Local)
	return l.trial.clean
}

// encoded scans the decoded form of the stretch between quotes that holds p.
// Outside a string an escape may also be meant literally, so the matchers go on
// to read the stretch as it is.
func (l *line) encoded(p int) (readTo int) {
	s := l.s
	_, _, percentWidth := unit(s, p, percents)
	isBetweenStretches := s[p] == '"' && !escapedAt(s, p)
	if percentWidth == 0 && !l.hasBackslash() || isBetweenStretches {
		return p
	}
	start, end := previousQuote(s, p)+1, nextQuote(s, p, '"')
	if nextUnitAt(s[:end], start, escapes|percents) == end {
		return end
	}
	before := s[:start]
	if start == 0 {
		before = l.before
	}
	l.scanDecoded(start, end, escapes|percents, before)
	return end
}

// scanDecoded scans the decoded form of l.s[start:end] as a text of its own, and returns
// it. The result is valid until the next call.
func (l *line) scanDecoded(start, end int, enc encoding, before string) string {
	if l.depth == maxDepth {
		l.mask(start, end, Limit)
		return ""
	}
	raw := l.s[start:end]
	text := l.decodeText(raw, enc)
	first := len(l.edits)
	in := l.nestedScope(before)
	in.depth++
	l.scanText(text, in, Hit{})
	l.mapEditsBack(first, raw, l.base+start, enc)
	return text
}

// scanUnstyled scans the line without its colours.
func (l *line) scanUnstyled() {
	if l.depth == maxDepth {
		l.mask(0, len(l.s), Limit)
		return
	}
	text := l.decodeText(l.s, styles)
	first := len(l.edits)
	in := scope{unfinished: l.unfinished, depth: l.depth + 1, before: l.before}
	plain := l.enter(in, text, 0, len(text))
	plain.ending = l.ending
	plain.scan(plain.nextTrigger(0))
	l.leave(plain)
	l.searchText(text, in)
	l.mapEditsBack(first, l.s, l.base, styles)
}

// decodeText returns the decoded form of raw, valid until the next call at this depth.
func (l *line) decodeText(raw string, enc encoding) string {
	text := l.decoded[l.depth][:0]
	var buf [utf8.UTFMax]byte
	for i := 0; i < len(raw); {
		pos, width, meaning := nextUnit(&buf, raw, i, enc)
		text = append(text, raw[i:pos]...)
		text = append(text, meaning...)
		i = pos + width
	}
	l.decoded[l.depth] = text
	return view(text)
}

// mapEditsBack turns the edits from first on, which are of the decoded form of raw, into
// edits of raw, which lies at base. An edit never splits a unit.
func (l *line) mapEditsBack(first int, raw string, base int, enc encoding) {
	if len(l.edits) == first {
		return
	}
	l.rescan = true
	l.merge(first)
	offsets := offsetMapper{raw: raw, enc: enc}
	offsets.findUnit(0)
	quotesEscaped := enc == escapes || enc&escapes != 0 && strings.Contains(raw, `\"`)
	for i := first; i < len(l.edits); i++ {
		e := &l.edits[i]
		start := offsets.toRaw(e.start, false)
		end := offsets.toRaw(e.end, true)
		e.start, e.end = base+start, base+end
		if e.kind == starred && enc&percents != 0 && strings.Contains(raw[start:end], "%20") {
			blanksToHyphens(l.texts[e.textStart:e.textEnd]) // A space would end the URL.
		}
		switch {
		case e.quotes > 0 && quotesEscaped:
			e.quotes++
		case enc&percents != 0:
			e.quotes = 0
		}
	}
}

func blanksToHyphens(text []byte) {
	for i, c := range text {
		if c == ' ' {
			text[i] = '-'
		}
	}
}

// offsetMapper turns offsets in a decoded text into offsets in the raw text. It walks
// over the units once, so the offsets must come in rising order.
type offsetMapper struct {
	raw string
	enc encoding
	// The next unit is at raw[pos], and has these widths before and after decoding.
	pos, rawWidth, decodedWidth int
	// shift is how much longer the raw text is than the decoded text, up to pos.
	shift int
}

func (m *offsetMapper) findUnit(from int) {
	var buf [utf8.UTFMax]byte
	pos, width, meaning := nextUnit(&buf, m.raw, from, m.enc)
	m.pos = pos
	m.rawWidth = width
	m.decodedWidth = len(meaning)
}

// toRaw maps the start or the end of an edit. One that lies inside a unit moves outwards.
// A unit that decodes to nothing, as a colour does, stays outside the edit.
func (m *offsetMapper) toRaw(offset int, isEnd bool) int {
	for m.pos < len(m.raw) {
		unitStart := m.pos - m.shift
		switch {
		case offset < unitStart, offset == unitStart && isEnd:
			return offset + m.shift
		case offset < unitStart+m.decodedWidth && isEnd:
			return m.pos + m.rawWidth
		case offset < unitStart+m.decodedWidth:
			return m.pos
		}
		m.shift += m.rawWidth - m.decodedWidth
		m.findUnit(m.pos + m.rawWidth)
	}
	return offset + m.shift
}
