package rulefile

import (
	"slices"
	"strings"
)

// endMark is the last line of a file that says that it is whole.
const endMark = "# end"

func isEndMark(line string) bool { return strings.EqualFold(strings.TrimSpace(line), endMark) }

// marked reports whether s ends with the end mark.
func (s *source) marked() bool {
	text := strings.TrimSpace(s.text)
	return isEndMark(text[strings.LastIndexByte(text, '\n')+1:])
}

// lines returns the lines that are not blank, trimmed.
func (s *source) lines() (lines []string) {
	for line := range strings.Lines(s.text) {
		line = strings.TrimSpace(line)
		if line != "" {
			lines = append(lines, line)
		}
	}
	return lines
}

// looksCut says why s, which parses, may be only the first part of the version that
// replaces old, or returns "". YAML or a list that is cut short still parses, and has
// fewer rules.
func (s *source) looksCut(old *source, inPlace bool) string {
	unfinished := !strings.HasSuffix(s.text, "\n")
	switch {
	case s.closed || s.marked() || s.text == old.text:
		return ""
	case old.marked():
		return `it no longer ends with "` + endMark + `"`
	case unfinished && strings.HasPrefix(old.text, s.text) && old.text[len(s.text)] != '\n':
		return "it stops in the middle of one of its old lines"
	case !inPlace:
		return ""
	}
	// An editor that never ends the last line gives no sign by that.
	unfinished = unfinished && strings.HasSuffix(old.text, "\n")
	if unfinished && s.lastAllowed == strings.Count(s.text, "\n")+1 {
		return "it stops at an allowed value, with no line break" // 10.0.0.0/2 may be half of /24.
	}
	before, now := old.lines(), s.lines()
	if len(before) == 0 || len(now) == 0 {
		return ""
	}
	oldEnd, newEnd := before[len(before)-1], now[len(now)-1]
	if count(now, oldEnd) >= count(before, oldEnd) {
		return ""
	}
	if unfinished || len(now) < len(before) || slices.Contains(before, newEnd) {
		return "its old ending is gone"
	}
	return ""
}

func count(lines []string, line string) (n int) {
	for _, l := range lines {
		if l == line {
			n++
		}
	}
	return n
}
