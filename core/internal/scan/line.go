package scan

import (
	"math/bits"
	"strings"

	"github.com/belay/belay/core/internal/prefilter"
)

// line is one line of a text, without its ending, while it is scanned. A matcher
// sees no more than that, so a stream and a whole record give the same result.
// The exception is a value that stands on a line before its name (object.go).
type line struct {
	*Scanner
	scope
	s      string
	ending int    // the length of the line ending after s
	text   string // the text that the line is part of
	offset int    // of s in text

	cursor
	readTo [maxMatchers]int32 // by tag, what each matcher last returned
	memo
	// pendingCarry is a carry from a value that was masked out of turn. It takes
	// effect when the line ends. See pairMember.
	pendingCarry carry
	// earlierArguments is how many arguments were sensitive before this line.
	earlierArguments int
	// nested is the state for the texts inside this line.
	nested *unfinished
}

// cursor is how far the scan of a line has come. It only moves to the right.
type cursor struct {
	// s[hiddenFrom:hiddenTo] is a value that needs no further look.
	hiddenFrom, hiddenTo int
	quotes               quoteCursor
	phonesTo             int // the end of the last value that was searched for phone numbers
}

// memo holds facts about a line that are worked out when first needed, and would
// take more than linear time if they were worked out for each trigger.
type memo struct {
	openers      openerCursor
	shape        lineShape
	backslash    tristate
	noCloser     [3]bool // for each kind of bracket, that a search for its end has failed
	noClosingTag bool
	unclosed     brackets // those that the last bare value left open
	trial        struct { // see decodesToNothing
		end   int
		clean bool
	}
	insertTo int // the end of the SQL that runInsert has read
}

type tristate uint8

const (
	unknown tristate = iota
	yes
	no
)

// enter begins the line text[start:end], where end is at its newline if it has
// one. The line is valid until leave.
//
// Matchers are called through function values, so a line on the stack would
// escape to the heap. The scanner keeps one for each level instead.
func (sc *Scanner) enter(in scope, text string, start, end int) *line {
	if sc.level == len(sc.lines) {
		sc.lines = append(sc.lines, &line{nested: new(unfinished)})
	}
	l := sc.lines[sc.level]
	sc.level++
	l.reset(sc, in, text, start, end)
	return l
}

func (sc *Scanner) leave(l *line) {
	l.s, l.text, l.before = "", "", "" // The caller's memory is not kept alive.
	sc.level--
}

func (l *line) reset(sc *Scanner, in scope, text string, start, end int) {
	s := strings.TrimSuffix(text[start:end], "\r")
	if start > 0 {
		in.base, in.before = in.base+start, ""
		if !is(at(s, 0), space) {
			in.last = lastByte(text[:start], in.last)
		}
	}
	l.Scanner, l.scope = sc, in
	l.s = s
	l.text = text
	l.offset = start
	l.ending = min(end+1, len(text)) - start - len(s)
	l.cursor = cursor{}
	l.memo = memo{}
	l.readTo = [maxMatchers]int32{}
	l.pendingCarry.kind, l.earlierArguments = closed, sc.arguments.count
}

// nestedScope returns the scope for a new text inside the line.
func (l *line) nestedScope(before string) scope {
	l.nested.reset()
	return scope{unfinished: l.nested, depth: l.depth, before: before}
}

// hide records that l.s[from:to] is dealt with, as a value outside any string.
func (l *line) hide(from, to int) {
	l.hiddenFrom, l.hiddenTo = from, to
	l.quotes = quoteCursor{pos: to}
}

// scan runs the matchers at each trigger, of which the first is at p.
func (l *line) scan(p int, tags prefilter.Tags) {
	first, declined := len(l.edits), false
	for tags != 0 && p < len(l.s) && l.allowance >= 0 {
		from := p + 1
		switch {
		case l.hiddenFrom <= p && p < l.hiddenTo:
			from = l.hiddenTo
		case tags == tagEscape && l.decodesToNothing(p):
		case l.inString(p):
			from = l.quoted(l.quotes.last, p, tags)
		case tags&tagStyle != 0 && styledAt(l.s, p):
			l.edits = l.edits[:first]
			l.scanUnstyled()
			return
		default:
			before := len(l.edits)
			ran := l.match(p, tags)
			declined = declined || ran && len(l.edits) == before
			// A bare value can run past a quote, and hide the only trigger of the escaped text there.
			if p < l.hiddenTo && l.hiddenTo < len(l.s) && l.hasBackslash() {
				l.match(l.hiddenTo, tagEscape)
			}
		}
		if from >= l.hiddenFrom {
			from = max(from, l.hiddenTo)
		}
		p, tags = l.nextTrigger(from)
	}
	// A matcher that found nothing may yet do so beside a mask.
	l.rescan = l.rescan || declined && len(l.edits) > first
	l.finishLine()
}

// nextTrigger returns the line's first trigger from a position on. The line's
// ending is searched too, because a trigger can need a byte after its word.
func (l *line) nextTrigger(from int) (int, prefilter.Tags) {
	return l.next(l.text[l.offset:min(len(l.text), l.offset+len(l.s)+l.ending)], from)
}

// finishLine does what has to wait until the whole line has been seen.
func (l *line) finishLine() {
	if l.arguments.count > l.earlierArguments {
		l.pairArguments()
	}
	if l.pendingCarry.kind != closed {
		l.carry = l.pendingCarry
	}
	if !l.idle() && !l.framed {
		l.framed = frameEnd(l.s) > 0
	}
}

// match runs the matchers that tags names, and reports whether any ran.
func (l *line) match(p int, tags prefilter.Tags) (ran bool) {
	// The commonest escapes are not triggers. They matter only near another one.
	if l.hasBackslash() {
		tags |= tagEscape
	}
	for tags &= l.allTags; tags != 0; tags &= tags - 1 {
		i := bits.TrailingZeros32(uint32(tags)) % maxMatchers
		if p >= int(l.readTo[i]) {
			l.readTo[i] = int32(l.matchers[i].match(l, p))
			ran = true
		}
	}
	return ran
}

func (l *line) hasBackslash() bool {
	if l.backslash == unknown {
		l.backslash = no
		if index(l.s, 0, '\\') < len(l.s) {
			l.backslash = yes
		}
	}
	return l.backslash == yes
}
