package scan

// unfinished is what the lines so far have left open. Its size is fixed.
//
// Each part ends at a line that does not look like its continuation, so that a
// record which was cut short does not swallow the ones after it.
type unfinished struct {
	carry   carry
	objects objectStack
	insert  insertStatement
	// framed is set when the line that opened these had a prefix. See frameEnd.
	framed bool
}

func (u *unfinished) reset() {
	u.carry.kind = closed
	u.objects.count = 0
	u.insert.phase = outsideInsert
	u.framed = false
}

// idle reports whether the next line can be read on its own.
func (u *unfinished) idle() bool {
	return u.carry.kind == closed && u.objects.count == 0 && u.insert.phase == outsideInsert
}

// carry is a value that is open, or is about to begin, at the end of a line.
type carry struct {
	kind carryKind
	// begun is set once the value's first line has been seen.
	begun bool
	class keyClass // of the value's name
	brackets
	ending int // the length of the previous line's ending, which inBrackets drops
	column int // of the name, for the kinds that indentation ends
	lines  int // counts lines, for the kinds that limit them
	// scalarColumn is that of the name of a block scalar inside a block, or -1.
	scalarColumn int
	quote        byte      // for inLongString
	terminator   uint8     // for inHeredoc, a hash of the word that ends it
	lead         bodyLead  // for inPEM
	element      listState // for beforeElement
}

type carryKind uint8

const (
	closed         carryKind = iota
	beforeColon              // "password"
	beforeValue              // "password":
	beforeOperand            // password =
	beforeElement            // "--password",
	beforeValueTag           // <name>password</name>
	inBrackets               // "credentials": {
	inIndented               // password: |, or <password>
	inBlock                  // credentials:
	inLongString             // secret = """
	inHeredoc                // secret = <<EOT
	inPartHeaders            // Content-Disposition: form-data; name="password"
	inPartBody
	inPEM // -----BEGIN PRIVATE KEY-----
)

// resume scans a line that follows something unfinished.
func (l *line) resume() {
	l.resumeUnfinished()
	l.scan(l.nextTrigger(0))
}

func (l *line) resumeUnfinished() {
	l.rescan = true
	m := marginOf(l.s, l.framed)
	if l.carry.kind != closed {
		l.resumeValue(m)
	}
	if l.objects.count > 0 {
		l.resumeObjects(m)
	}
	if l.insert.phase != outsideInsert {
		l.resumeInsert(m)
	}
	l.framed = l.framed && !l.idle()
}

func (l *line) resumeValue(m margin) {
	open := l.carry
	l.carry.kind = closed
	isBlank := m.first == len(l.s)
	switch {
	case open.kind == inBrackets:
		l.resumeBrackets(open, m)
	case open.kind == inPartHeaders || open.kind == inPartBody:
		l.resumePart(open, m)
	case isBlank:
		l.carry = open
	case open.kind == beforeColon && l.s[m.first] == ':':
		l.jsonValue(m.first+1, open.class)
	case open.kind == beforeValue:
		l.resumeBeforeValue(open, m)
	case open.kind == beforeOperand && m.indent > 0 && !l.isJSON():
		l.sqlOperand(open.class, m.first)
	case open.kind == beforeValueTag:
		l.valueElement(open.class, m.first)
	case open.kind == beforeElement:
		l.resumeList(open, m)
	case open.kind == inIndented && m.indent > open.column:
		l.maskLineOfValue(open, m.first, Key)
	case open.kind == inBlock:
		l.resumeBlock(open, m)
	case open.kind == inLongString:
		l.resumeLongString(open, m)
	case open.kind == inHeredoc:
		l.resumeHeredoc(open, m)
	case open.kind == inPEM:
		l.resumePrivateKey(open, m)
	}
}

func (l *line) resumeBeforeValue(open carry, m margin) {
	_, isMember := yamlMember(l.s, m.first)
	if !isMember && startsJSONValue(l.s, m.first) {
		l.jsonValue(m.first, open.class)
		return
	}
	if v := phpTypeEnd(l.s, m.first); v > m.first {
		l.typedValue(field{class: open.class}, v)
		return
	}
	if opensBlock(open.class) && (isMember || !l.isJSON()) { // YAML, with a name in quotes
		l.resumeBlock(blockCarry(open.class, open.column), m)
	}
}

// maskLineOfValue masks the first line of a value that has several, and drops
// the others.
func (l *line) maskLineOfValue(open carry, first int, d Detector) {
	if open.begun {
		l.edits = append(l.edits, edit{start: l.base, end: l.base + len(l.s) + l.ending, kind: dropped, detector: d})
	} else if !l.Masked(l.s[first:]) {
		l.edits = append(l.edits, edit{start: l.base + first, end: l.base + len(l.s), detector: d})
	}
	open.begun = true
	l.carry = open
	l.hide(0, len(l.s))
}

func (l *line) resumeBrackets(open carry, m margin) {
	if !open.continues(l.s, m) {
		return
	}
	from := m.first - m.indent
	end := open.read(l.s, from)
	// In a stream the previous ending is before the text: see Stream.emit.
	l.edits = append(l.edits, edit{start: max(0, l.base-open.ending), end: l.base + end, kind: dropped, detector: Key})
	l.hide(0, end)
	if open.depth > 0 && !open.cut {
		open.ending = l.ending
		l.carry = open
	}
}

func startsJSONValue(s string, i int) bool {
	if end := scalarEnd(s, i); end > i {
		end = skip(s, end, space)
		return end == len(s) || oneOf(s[end], ",]}")
	}
	return oneOf(s[i], `"[{`)
}

// brackets reads nested brackets, one line at a time.
type brackets struct {
	depth int
	last  byte // the last byte that was not space
	cut   bool // the line ended inside a string
}

// read returns the end of the outermost bracket, or len(s) if that stays open.
func (b *brackets) read(s string, i int) int {
	for ; i < len(s); i++ {
		c := s[i]
		switch {
		case is(c, space):
			continue
		case c == '"' || c == '\'' && (is(b.last, opener) || oneOf(b.last, ",:=>")):
			i = nextQuote(s, i+1, c)
			if i == len(s) {
				b.cut = true
				return i
			}
		case is(c, opener):
			b.depth++
		case is(c, closer):
			b.depth--
			if b.depth <= 0 {
				return i + 1
			}
		}
		b.last = c
	}
	return len(s)
}

// continues reports whether the line s can go on with b.
func (b *brackets) continues(s string, m margin) bool {
	if m.indent > 0 || m.first == len(s) {
		return true
	}
	c := s[m.first]
	return is(c, closer) || oneOf(c, ",:") || oneOf(b.last, "[{,:") && startsJSONValue(s, m.first)
}
