package scan

import "github.com/belay/belay/core/internal/keys"

// A mention is a sensitive name with no separator after it. Its value, if it has
// one, is somewhere else in the text.
type mention struct {
	class      keyClass
	name       string // decoded
	start, end int    // of the name in the line
	from, to   int    // the same, with its quotes if it has any
}

func (m *mention) quoted() bool { return m.from < m.start }

// A reader knows one syntax in which a name and its value stand apart. If the
// mention is in that syntax, it finds the value, hands it to pairText or
// pairMember, and returns true.
type reader struct {
	detector Detector
	read     func(l *line, m mention) bool
}

// readers lists every reader. The first one that recognises a mention takes it.
var readers = []reader{
	{Key, (*line).readPartHeader},
	{XML, (*line).readNamingAttribute},
	{Key, (*line).readNamedObject},
	{Command, (*line).readFlag},
	{XML, (*line).readElement},
	{SQL, (*line).readColumnList},
	{SQL, (*line).readComparison},
	{SQL, (*line).readPasswordClause},
	{Key, (*line).readList},
	{Key, (*line).readHeading},
	{Key, (*line).readChange},
	{Key, (*line).readSentence},
}

func (e *Engine) chooseReaders() {
	for _, r := range readers {
		// With Key off, the only sensitive names left are those of phone numbers.
		if r.detector == Key || e.on.Has(r.detector) {
			e.readers = append(e.readers, r)
		}
	}
}

// pair looks for the value of a mention.
func (l *line) pair(m mention) {
	for _, r := range l.readers {
		if r.read(l, m) {
			return
		}
	}
}

// pairText masks l.s[start:end], which is the value of a name of this class,
// without its quotes.
func (l *line) pairText(class keyClass, start, end int, d Detector) {
	l.rescan = true
	switch {
	case start >= end:
	case class.Is(keys.Phone):
		l.phoneValue(start, end, false)
	case !Harmless(class, l.s[start:end]):
		if class.Is(keys.Header) {
			start = schemeEnd(l.s[:end], start)
		}
		l.mask(start, end, d)
	}
}

// pairLiteral masks the string, number or bare word that fills l.s[start:end].
func (l *line) pairLiteral(class keyClass, start, end int, d Detector) {
	s := l.s
	if start >= end {
		return
	}
	if q := start + quotePrefix(s, start); q < end && is(s[q], quote) {
		if end > q+1 && s[end-1] == s[q] {
			end--
		}
		l.pairText(class, q+1, end, d)
		return
	}
	isNumber := numberEnd(s[:end], start) == end
	switch {
	case isAbsent(s[start:end]), isNumber && class.Is(keys.Counted):
	case !isNumber || !l.isJSON():
		l.pairText(class, start, end, d)
	case class.Is(keys.Phone):
		l.phoneValue(start, end, true)
	default:
		l.maskAs(start, end, d, 1)
	}
}

// pairMember masks the value of a member as if its label were a name of this
// class. It returns the end of what it masked.
//
// The member can be anywhere in the line, so the scan's cursor is put back
// afterwards, and a value that stays open waits for the end of the line.
func (l *line) pairMember(m member, class keyClass) (end int) {
	l.rescan = true
	scanned, open := l.cursor, l.carry
	l.cursor, l.carry.kind = cursor{}, closed
	isJSON := l.s[m.sep] == ':' && m.inQuotes(l.s) && l.jsonValue(m.sep+1, class)
	if f, ok := separator(l.s, m.end); ok && !isJSON {
		f.setName(class, m.start, m.end)
		f.paired = true
		l.fieldValue(f)
	}
	if l.carry.kind != closed {
		l.pendingCarry = l.carry
	}
	end = max(l.hiddenTo, l.phonesTo, m.sep+1)
	l.cursor, l.carry = scanned, open
	l.spend(end - m.sep)
	return end
}

// allowanceFor returns how many bytes the readers may walk over in a text. Real
// texts need a small multiple of their length: once for each level of objects
// that have a sensitive name, and each level of escaping.
func allowanceFor(text string) int { return 32*len(text) + 4096 }

// spend records that a reader has walked over n bytes, and reports whether the
// readers may go on. A text that is built to make them walk over the same bytes
// again and again runs out, and is then masked whole. This keeps time linear.
func (sc *Scanner) spend(n int) bool {
	sc.allowance -= n
	return sc.allowance >= 0
}
