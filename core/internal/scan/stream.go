package scan

import (
	"bytes"
	"strings"

	"github.com/belay/belay/core/internal/valueset"
)

// MaxLine is the most that a Stream holds back or scans at once.
const MaxLine = 1 << 20

// lookahead is how much of a piece of a longer line is scanned again with the
// next piece, so that a secret cannot straddle the two.
const lookahead = 128 << 10

// Stream redacts text that arrives in parts. Its output depends only on the
// bytes, because it works on lines, and on pieces of long lines, that the bytes
// alone determine.
type Stream struct {
	sc Scanner
	// Found, if set, is called for each masked value with its line, counted
	// from zero. Setting it makes the stream count lines.
	Found func(d Detector, line int)
	// Line is the number of lines ended so far, if Found is set.
	Line int

	last     byte   // see scope.last
	held     []byte // an unfinished line
	withheld string // the line ending withheld from an open bracket
	// The state of a long line: held begins with a quote that is not part of
	// the input, or the rest of the line is inside a masked value.
	reopened, discarding bool
}

// NewStream returns a stream that also masks the local values.
func NewStream(e *Engine, local *valueset.Few) *Stream {
	return &Stream{sc: Scanner{Engine: e, Local: local}}
}

// Use makes the stream read what follows, and the unfinished line that it holds,
// with another engine and other local values.
func (st *Stream) Use(e *Engine, local *valueset.Few) {
	st.sc.Engine, st.sc.Local = e, local
}

// Follow tells the stream what came before its next line.
func (st *Stream) Follow(text string) { st.last = lastByte(text, st.last) }

// Fork returns a new stream that has followed the same text.
func (st *Stream) Fork() *Stream {
	return &Stream{sc: Scanner{Engine: st.sc.Engine, Local: st.sc.Local}, last: st.last}
}

// Idle reports whether what follows is read as it would be by a fork.
func (st *Stream) Idle() bool {
	return len(st.held) == 0 && st.sc.open.idle() && !st.discarding
}

// Feed redacts the lines that p completes. It returns p itself if that is whole
// lines that need no change, and otherwise the output, appended to buf[:0].
func (st *Stream) Feed(buf, p []byte) (out []byte, unchanged bool) {
	text, dst := view(p), buf[:0]
	if st.Idle() && len(p) <= MaxLine && at(text, len(p)-1) == '\n' {
		dst, unchanged = st.lines(dst, text, true)
		if unchanged {
			return p, true
		}
		return dst, false
	}
	for text != "" {
		room := text[:min(len(text), MaxLine-len(st.held))]
		var n int
		switch {
		case st.discarding:
			n = index(text, 0, '\n')
			st.discarding = n == len(text)
		case len(st.held) == 0 && strings.Contains(room, "\n"):
			n = strings.LastIndexByte(room, '\n') + 1
			dst, _ = st.lines(dst, text[:n], false)
		default:
			n = min(index(room, 0, '\n')+1, len(room))
			st.held = append(st.held, room[:n]...)
			if room[n-1] == '\n' {
				dst = st.release(dst)
			} else if len(st.held) == MaxLine {
				dst = st.piece(dst)
			}
		}
		text = text[n:]
	}
	return dst, false
}

// Flush appends what is held back to dst, as if the input ended here.
func (st *Stream) Flush(dst []byte) []byte {
	if len(st.held) > 0 {
		dst = st.release(dst)
	}
	dst = append(dst, st.withheld...)
	st.withheld = ""
	return dst
}

// lines redacts whole lines. If lazy is set and nothing changes, it says so and
// appends nothing.
func (st *Stream) lines(dst []byte, text string, lazy bool) (_ []byte, unchanged bool) {
	sc := &st.sc
	// A known value or a pattern can be in a line that has no trigger.
	hasValues := sc.Local != nil || !sc.Values.Empty()
	known := len(sc.patterns) > 0 || hasValues && sc.Known(text, sc.Local)
	copied, counted := 0, 0 // how much of text is in dst, and in st.Line
	for start := 0; start < len(text); {
		hit, tags := start, tagPattern
		if !known && sc.open.idle() {
			hit, tags = sc.next(text, start)
			if tags == 0 {
				break
			}
		}
		end := index(text, start, '\n') + 1
		for end <= hit {
			start = end
			end = index(text, end, '\n') + 1
		}
		s, wasOpen := text[start:end], sc.open.carry.kind
		var dirty bool
		in := scope{last: st.last}
		if !is(s[0], space) {
			in.last = lastByte(text[:start], st.last)
		}
		if known || !sc.open.idle() {
			dirty = sc.scan(s, in, Hit{})
		} else {
			dirty = sc.scanLine(s, in, Hit{hit - start, tags})
		}
		if dirty || st.withheld != "" {
			if st.Found != nil {
				st.Line += strings.Count(text[counted:start], "\n")
				counted = start
			}
			dst = append(dst, text[copied:start]...)
			dst = st.emit(dst, s, wasOpen)
			copied = end
		}
		start = end
	}
	if st.Found != nil {
		st.Line += strings.Count(text[counted:], "\n")
	}
	st.Follow(text)
	if lazy && copied == 0 {
		return dst, true
	}
	return append(dst, text[copied:]...), false
}

// emit appends the line just scanned. The lines of a masked object become one,
// so a line ending is withheld until the next line shows that the object ended.
func (st *Stream) emit(dst []byte, s string, wasOpen carryKind) []byte {
	sc := &st.sc
	if wasOpen != inBrackets || len(sc.edits) == 0 || sc.edits[0].kind != dropped {
		dst = append(dst, st.withheld...)
	}
	st.withheld = ""
	if st.Found != nil {
		for d := range sc.Found {
			st.Found(d, st.Line)
		}
	}
	start := len(dst)
	dst = sc.Append(dst, "", s)
	if sc.open.carry.kind == inBrackets {
		for _, ending := range [...]string{"\r\n", "\n"} {
			if bytes.HasSuffix(dst[start:], []byte(ending)) {
				st.withheld = ending
				return dst[:len(dst)-len(ending)]
			}
		}
	}
	return dst
}

// emitHeld appends the first n bytes of the held text, which was just scanned.
func (st *Stream) emitHeld(dst []byte, n int, wasOpen carryKind) []byte {
	start := len(dst) + len(st.withheld)
	dst = st.emit(dst, view(st.held[:n]), wasOpen)
	if st.reopened && start < len(dst) && dst[start] == '"' {
		dst = append(dst[:start], dst[start+1:]...)
	}
	return dst
}

func (st *Stream) release(dst []byte) []byte {
	wasOpen := st.sc.open.carry.kind
	st.sc.scan(view(st.held), scope{last: st.last}, Hit{})
	st.Follow(view(st.held))
	dst = st.emitHeld(dst, len(st.held), wasOpen)
	if st.held[len(st.held)-1] == '\n' {
		st.Line++
	}
	st.held, st.reopened = st.held[:0], false
	if cap(st.held) > lookahead {
		st.held = nil
	}
	return dst
}

// piece emits the front of a line that fills the buffer. It cuts after a secret,
// or where none begins for a long way, so that no name is parted from its value.
func (st *Stream) piece(dst []byte) []byte {
	sc, s := &st.sc, view(st.held)
	wasOpen := sc.open.carry.kind
	sc.scan(s, scope{}, Hit{})
	cut := len(s) - lookahead
	const reach = 4 << 10 // how far back a word's start is looked for
	if i := strings.LastIndexAny(s[cut-reach:cut], " ,"); i >= 0 {
		cut += i + 1 - reach
	}
	n := 0 // how many edits lie before the cut
	for n < len(sc.edits) && sc.edits[n].end <= cut {
		n++
	}
	if n < len(sc.edits) && sc.edits[n].start < len(s)-lookahead/2 {
		cut, n = sc.edits[n].end, n+1
	}
	if cut < len(s)-1 && escapedAt(s, cut) {
		cut++
	}
	inString := countQuotes(s[:cut], 0)&1 != 0
	sc.edits = sc.edits[:n]
	sc.open.reset()
	dst = st.emitHeld(dst, cut, wasOpen)

	st.discarding = cut == len(s)
	st.reopened = inString && !st.discarding
	if st.reopened {
		cut--
		st.held[cut] = '"'
	}
	st.held = st.held[:copy(st.held, st.held[cut:])]
	return dst
}
