package scan

import (
	"cmp"
	"slices"
)

// edit replaces the range [start, end) of a text.
type edit struct {
	start, end int
	// The replacement of a pseudonym or starred edit, in Scanner.texts.
	textStart, textEnd int
	kind               editKind
	// quotes is 1 for a replacement that must become a JSON string, and one
	// more for each string that encloses that JSON.
	quotes   uint8
	detector Detector
	// final marks an edit that cannot change how the text around it reads.
	final bool
}

type editKind uint8

const (
	masked    editKind = iota
	pseudonym          // hides the whole value, behind its hash
	starred            // hides some of the value's digits
	dropped            // the rest of a value that was masked on an earlier line
)

// mask hides l.s[start:end], unless that is hidden already.
func (l *line) mask(start, end int, d Detector) { l.maskAs(start, end, d, 0) }

// maskAs is mask for a replacement that needs quotes around it. See edit.quotes.
func (l *line) maskAs(start, end int, d Detector, quotes uint8) {
	value := l.s[start:end]
	if l.Masked(value) || l.maskEnd(l.s, start) > end {
		return
	}
	e := edit{start: l.base + start, end: l.base + end, quotes: quotes, detector: d}
	if l.Pseudonymous() {
		e.kind = pseudonym
		e.textStart = len(l.texts)
		l.texts = l.appendPseudonym(l.texts, value)
		e.textEnd = len(l.texts)
	}
	l.edits = append(l.edits, e)
}

// markFinal marks the last edit, if it is the one at start, as final. Another mask than
// the default can hold any punctuation, so its edits are never final.
func (l *line) markFinal(start int) {
	last := len(l.edits) - 1
	if last >= 0 && l.edits[last].start == l.base+start {
		l.edits[last].final = l.masker.mask == DefaultMask
	}
}

// star hides the digits of l.s[start:end], but for the first head and last tail.
func (l *line) star(start, end, head, tail int, d Detector, quotes uint8) {
	if l.Pseudonymous() {
		l.maskAs(start, end, d, quotes)
		return
	}
	from := len(l.texts)
	l.texts = append(l.texts, l.s[start:end]...)
	text := l.texts[from:]
	hide := countDigits(l.s[start:end]) - tail
	for i, seen := 0, 0; seen < hide; i++ {
		if is(text[i], digit) {
			seen++
			if seen > head {
				text[i] = '*'
			}
		}
	}
	l.edits = append(l.edits, edit{
		start: l.base + start, end: l.base + end, textStart: from, textEnd: len(l.texts),
		kind: starred, quotes: quotes, detector: d,
	})
}

func countDigits(s string) int {
	n := 0
	for i := range len(s) {
		if is(s[i], digit) {
			n++
		}
	}
	return n
}

// merge sorts the edits from first on, and joins those that overlap.
func (sc *Scanner) merge(first int) {
	edits := sc.edits[first:]
	ordered := true
	for i := 1; i < len(edits) && ordered; i++ {
		ordered = edits[i-1].end <= edits[i].start
	}
	if ordered {
		return
	}
	sc.rescan = true
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end)) })
	kept := edits[:1]
	for _, e := range edits[1:] {
		last := &kept[len(kept)-1]
		switch {
		case e.start >= last.end:
			kept = append(kept, e)
		case last.kind == dropped:
			last.end = max(last.end, e.end)
		case e.end > last.end || last.kind == starred && e.kind != starred:
			// Neither replacement stands for the joined range, so it gets the plain mask.
			last.kind = masked
			last.end = max(last.end, e.end)
			last.quotes = max(last.quotes, e.quotes)
		}
	}
	sc.edits = sc.edits[:first+len(kept)]
}

// apply appends text to dst with the edits made.
func (sc *Scanner) apply(dst []byte, text string) []byte {
	done := 0
	for i := range sc.edits {
		e := &sc.edits[i]
		dst = append(dst, text[done:e.start]...)
		dst = appendQuote(dst, e.quotes)
		switch e.kind {
		case masked:
			dst = append(dst, sc.mask...)
		case pseudonym, starred:
			dst = append(dst, sc.texts[e.textStart:e.textEnd]...)
		case dropped:
		}
		dst = appendQuote(dst, e.quotes)
		done = e.end
	}
	return append(dst, text[done:]...)
}

// appendQuote appends a quote that is escaped for its level: ", \", \\\" and so on.
func appendQuote(dst []byte, level uint8) []byte {
	if level == 0 {
		return dst
	}
	for range 1<<(level-1) - 1 {
		dst = append(dst, '\\')
	}
	return append(dst, '"')
}
