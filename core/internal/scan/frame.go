package scan

// frameEnd returns the end of the prefix that a container runtime, Docker Compose,
// kubectl, syslog or Go's log package puts before each line of a program's output:
//
//	2026-01-02T15:04:05.1Z stdout F text
//	web-1  | text
//	[pod/web-1/app] text
//	Jan  2 15:04:05 host app[71]: text
//
// Indentation is counted from there. With no prefix, it returns zero.
func frameEnd(s string) int {
	end := sourceLabelEnd(s)
	afterTime := timestampEnd(s, end)
	if afterTime == end {
		return end
	}
	if begins(s, afterTime, "stdout ") || begins(s, afterTime, "stderr ") {
		return min(afterTime+len("stdout F "), len(s))
	}
	return syslogTagEnd(s, afterTime)
}

// sourceLabelEnd skips the name of the container that a line came from.
func sourceLabelEnd(s string) int {
	const maxLabel = 160
	if begins(s, 0, "[pod/") {
		return min(untilAtMost(s, 0, maxLabel, blank)+1, len(s))
	}
	name := skipAtMost(s, 0, maxLabel, base64URL|dot)
	bar := skipAtMost(s, name, maxGap, blank)
	if name > 0 && bar > name && at(s, bar) == '|' && is(at(s, bar+1), space) {
		return min(bar+len("| "), len(s))
	}
	return 0
}

// timestampEnd returns the end of the date, time and one blank at s[i], or i.
func timestampEnd(s string, i int) int {
	var clock int
	switch {
	case skipAtMost(s, i, 4, digit) == i+4 && oneOf(at(s, i+4), "-/") && oneOf(at(s, i+10), "T "):
		clock = i + len("2026-01-02T")
	case is(at(s, i), uppercase) && at(s, i+3) == ' ' && is(at(s, i+5), digit) && at(s, i+6) == ' ':
		clock = i + len("Jan  2 ")
	default:
		return i
	}
	if at(s, clock+2) != ':' || at(s, clock+5) != ':' {
		return i
	}
	return min(untilAtMost(s, clock, 32, blank)+1, len(s))
}

// syslogTagEnd returns the end of "host app[71]: " at s[i], or i.
func syslogTagEnd(s string, i int) int {
	host := skipAtMost(s, i, 255, base64URL|dot)
	if host == i || at(s, host) != ' ' {
		return i
	}
	tag := untilAtMost(s, host+1, 96, blank)
	hasProcessID := at(s, tag-2) == ']'
	isSyslogTime := is(at(s, 0), uppercase)
	if at(s, tag-1) == ':' && tag > host+2 && (hasProcessID || isSyslogTime) {
		return min(tag+1, len(s))
	}
	return i
}

// margin is where the text of a line begins, after any frame and indentation.
type margin struct {
	first  int // the first byte that is not blank
	indent int // how many blanks precede it
	// item is where the text begins after the dashes of a YAML list, and column
	// is its distance from the frame.
	item, column int
}

// marginOf measures a line. It looks for a frame only if framed is set.
func marginOf(s string, framed bool) margin {
	const maxIndent = 1 << 10
	frame := 0
	if framed {
		frame = frameEnd(s)
	}
	first := skipAtMost(s, frame, maxIndent, space)
	item := first
	for item-first < maxGap && at(s, item) == '-' && is(at(s, item+1), space) {
		item = skipAtMost(s, item+1, maxGap, blank)
	}
	return margin{first: first, indent: first - frame, item: item, column: item - frame}
}

// isItem reports whether the line begins an element of a YAML list.
func (m margin) isItem() bool { return m.item > m.first }

// startsLine returns the line's margin, and whether its text begins at i.
func (l *line) startsLine(i int) (margin, bool) {
	if i > 0 && !is(l.s[i-1], blank) {
		return margin{}, false
	}
	m := marginOf(l.s, true)
	return m, m.item == i
}
