package scan

import (
	"strings"
	"unsafe"

	"github.com/belay/belay/core/internal/prefilter"
	"github.com/belay/belay/core/internal/valueset"
)

// Scanner is the working memory for one text at a time.
type Scanner struct {
	*Engine
	// Local holds values to mask besides the engine's own.
	Local *valueset.Few

	edits   []edit
	texts   []byte // the replacements that edits point into
	spans   []valueset.Span
	decoded [maxDepth][]byte
	redo    []byte

	// open is what the last line of the record or stream left unfinished.
	open unfinished
	// lines is a stack of the lines being scanned: a line of the record, a string
	// inside it, and so on. The first level are in use.
	lines []*line
	level int
	// allowance is how many more bytes the readers may walk over. See spend.
	allowance int
	// arguments are the placeholders that SQL in this record gives to sensitive columns.
	arguments arguments
	// rescan is set when the edits may have changed how the rest reads.
	rescan bool
	// everywhere runs every matcher at every position, for tests to compare with.
	everywhere bool
}

// scope says where a text sits in the record.
type scope struct {
	// unfinished is the state between the lines of this text. A string inside a
	// line is a text of its own, with a state of its own.
	*unfinished
	base   int    // the offset to add to its edits
	depth  int    // how many decodings lie between it and the record
	before string // the text to its left, or its field name
	// inner marks a part of a text, which is searched for known values as a whole.
	inner bool
	// last is the last byte before it that is not space, which says whether a
	// line with a number alone is part of a JSON document.
	last byte
}

// Scan looks through a whole record and reports whether it has anything to
// mask. The name is that of the field which holds the record, if there is one.
func (sc *Scanner) Scan(name, text string, first Hit) bool {
	sc.open.reset()
	return sc.scan(text, scope{before: name}, first)
}

// lastByte returns the last byte of text that is not space, or else otherwise.
func lastByte(text string, otherwise byte) byte {
	for i := len(text) - 1; i >= 0; i-- {
		if text[i] > ' ' {
			return text[i]
		}
	}
	return otherwise
}

// scan is Scan for a text that goes on from the last one.
func (sc *Scanner) scan(text string, in scope, first Hit) bool {
	sc.begin(text)
	in.unfinished = &sc.open
	sc.scanText(text, in, first)
	return sc.end(text)
}

// scanLine is scan for a line that holds no known value.
func (sc *Scanner) scanLine(text string, in scope, first Hit) bool {
	if found, ok := sc.scanSecretMembers(text, first); ok {
		return found
	}
	sc.begin(text)
	in.unfinished = &sc.open
	sc.scanLines(text, in, first)
	return sc.end(text)
}

func (sc *Scanner) begin(text string) {
	sc.edits, sc.texts = sc.edits[:0], sc.texts[:0]
	sc.level, sc.rescan = 0, false
	sc.allowance = allowanceFor(text)
	sc.arguments.reset()
}

func (sc *Scanner) end(text string) (found bool) {
	if sc.allowance < 0 {
		sc.maskWhole(text)
	}
	if len(sc.edits) == 0 {
		return false
	}
	sc.merge(0)
	return true
}

// maskWhole masks all of a text that cannot be read within the limits.
func (sc *Scanner) maskWhole(text string) {
	sc.spans = append(sc.spans[:0], valueset.Span{End: len(text)})
	sc.maskSpans(text, scope{}, Limit)
}

// maxPasses bounds the passes that Append makes over its own output.
const maxPasses = 8

// Append appends to dst the redacted form of the text just scanned.
//
// Masking one value can change how its neighbours read, so that a second pass
// would mask more. Append makes that pass itself, unless every edit is final.
func (sc *Scanner) Append(dst []byte, name, text string) []byte {
	if len(sc.edits) == 0 {
		return append(dst, text...)
	}
	start := len(dst)
	settled := sc.settled()
	dst = sc.apply(dst, text)
	if settled {
		return dst
	}
	open := sc.open
	for pass := 1; pass <= maxPasses && sc.Scan(name, view(dst[start:]), Hit{}); pass++ {
		sc.redo = append(sc.redo[:0], dst[start:]...)
		if pass == maxPasses {
			sc.edits = sc.edits[:0]
			sc.maskWhole(view(sc.redo))
			sc.merge(0)
		}
		dst = sc.apply(dst[:start], view(sc.redo))
	}
	sc.open = open
	return dst
}

// Found yields the detector of each value in the text just scanned.
func (sc *Scanner) Found(yield func(Detector) bool) {
	for i := range sc.edits {
		if e := &sc.edits[i]; e.kind != dropped && !yield(e.detector) {
			return
		}
	}
}

func (sc *Scanner) settled() bool {
	if sc.rescan || len(sc.patterns) > 0 {
		return false
	}
	for i := range sc.edits {
		if !sc.edits[i].final {
			return false
		}
	}
	return true
}

// Release drops what the scanner refers to, and reports whether its buffers are
// small enough to keep.
func (sc *Scanner) Release() bool {
	const keep = 64 << 10
	sc.Engine, sc.Local = nil, nil
	size := cap(sc.texts) + cap(sc.redo) + cap(sc.edits)*int(unsafe.Sizeof(edit{})) + cap(sc.spans)*int(unsafe.Sizeof(valueset.Span{}))
	return size+cap(sc.decoded[0])+cap(sc.decoded[1]) <= keep
}

// bytesOf returns s as bytes, which must not be changed.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// view returns b as a string. The string must not outlive b's next change.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (sc *Scanner) next(s string, from int) (int, prefilter.Tags) {
	if sc.everywhere && from < len(s) {
		return from, sc.allTags | tagStyle
	}
	return sc.Engine.next(s, from)
}

// scanText runs the matchers over text, and then looks for known values and the
// user's patterns.
func (sc *Scanner) scanText(text string, in scope, first Hit) {
	sc.scanLines(text, in, first)
	sc.searchText(text, in)
}

func (sc *Scanner) searchText(text string, in scope) {
	if !in.inner {
		sc.findValues(text, in)
	}
	if len(sc.patterns) > 0 {
		sc.findPatterns(text, in)
	}
}

// scanLines scans each line of text that has a trigger or continues something.
func (sc *Scanner) scanLines(text string, in scope, first Hit) {
	for start := 0; start < len(text); {
		if !in.idle() {
			end := index(text, start, '\n')
			l := sc.enter(in, text, start, end)
			l.resume()
			sc.leave(l)
			start = end + 1
			continue
		}
		hit, tags := first.pos, first.tags
		if tags == 0 || start > 0 {
			hit, tags = sc.next(text, start)
		}
		if tags == 0 {
			return
		}
		end := index(text, start, '\n')
		if end < hit {
			start += strings.LastIndexByte(text[start:hit], '\n') + 1
			end = index(text, hit, '\n')
		}
		l := sc.enter(in, text, start, end)
		l.scan(hit-start, tags)
		sc.leave(l)
		start = end + 1
	}
}
