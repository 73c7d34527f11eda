package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// XML is the detector of the content of sensitive XML elements.
var XML = newDetector("xml", onByDefault)

// xmlMatcher has no triggers of its own. Elements are found by their names.
var xmlMatcher = matcher{detector: XML, triggers: func(*Engine) []trigger { return nil }}

// readElement reads a mention that is the name of an element, or the content of
// one such as <name>.
func (l *line) readElement(m mention) bool {
	s := l.s
	if m.quoted() {
		return false
	}
	if at(s, m.start-1) == '>' && begins(s, m.end, "</") {
		return l.readProperty(m)
	}
	return oneOf(at(s, m.start-1), "<:") && oneOf(at(s, m.end), " >") && l.element(m.start, m.end, m.class)
}

// readProperty reads <name>password</name><value>...</value>.
func (l *line) readProperty(m mention) bool {
	s := l.s
	tag := m.end + len("</")
	end := skipAtMost(s, tag, keys.MaxLen, nameChar)
	if at(s, end) != '>' || !nameLabels.has(lastWord(s[tag:end])) {
		return false
	}
	return l.nextValueElement(m.class, end+1)
}

// maxTag is the longest opening tag that is read.
const maxTag = 512

// readNamingAttribute reads <entry key="password">...</entry>, and the same with a <value>
// element inside. It never takes the mention, because another attribute can hold a value too.
func (l *line) readNamingAttribute(m mention) bool {
	s := l.s
	if !m.quoted() || !oneOf(at(s, m.to), " >") {
		return false
	}
	attribute, ok := memberBefore(s, m.from)
	label := attribute.label(s)
	if !ok || s[attribute.sep] != '=' || !strings.EqualFold(label, "name") && !strings.EqualFold(label, "key") {
		return false
	}
	floor := max(0, attribute.start-maxTag)
	open := floor + strings.LastIndexAny(s[floor:attribute.start], "<>")
	content := index(s[:min(len(s), m.to+maxTag)], m.to, '>') + 1
	if open < floor || s[open] != '<' || at(s, content-1) != '>' || s[content-2] == '/' {
		return false
	}
	tag := s[open+1 : until(s[:attribute.start], open, blank)]
	end := index(s, content, '<')
	l.spend(end - open)
	if begins(s, end, "</") && begins(s, end+len("</"), tag) {
		l.pairText(m.class, content, end, XML)
	} else {
		l.nextValueElement(m.class, content)
	}
	return false
}

// nextValueElement is valueElement for the element after l.s[i], which can be on the next line.
func (l *line) nextValueElement(class keyClass, i int) bool {
	next := skipAtMost(l.s, i, maxGap, blank)
	if next == len(l.s) {
		l.carry = carry{kind: beforeValueTag, class: class}
		return true
	}
	return l.valueElement(class, next)
}

// valueElement masks the element at l.s[i] if it has a name such as <value>.
func (l *line) valueElement(class keyClass, i int) bool {
	if l.s[i] != '<' {
		return false
	}
	start := i + 1
	end := skipAtMost(l.s, start, keys.MaxLen, nameChar)
	if at(l.s, end) == ':' { // a namespace
		start = end + 1
		end = skipAtMost(l.s, start, keys.MaxLen, nameChar)
	}
	if !isValueLabel(l.s[start:end]) {
		return false
	}
	scanned := l.cursor
	l.element(start, end, class)
	l.spend(l.hiddenTo - scanned.hiddenTo)
	l.cursor = scanned
	return true
}

// element masks the content of an XML element whose local name is
// l.s[start:end], and reports whether that is the name of an opening tag.
func (l *line) element(start, end int, class keyClass) bool {
	s := l.s
	if s[start-1] == ':' { // a namespace
		start = skipBack(s, start-1, start-32, nameChar)
	}
	if at(s, start-1) != '<' {
		return false
	}
	content := index(s[:min(len(s), end+maxTag)], end, '>') + 1
	if at(s, content-1) != '>' || s[content-2] == '/' || class.Is(keys.Vague) {
		return true
	}
	hasLineToItself := content == len(s) && start == skipAtMost(s, 0, maxTag, blank)+1
	if hasLineToItself && class.Is(keys.Secret) {
		l.carry = carry{kind: inIndented, column: start - 1}
		return true
	}
	stop := l.closingTag(content, s[start:end])
	if stop < 0 {
		// Cut short, or not XML: "usage: login <password> <host>".
		stop = index(s, content, '<')
		if stop < len(s) || is(at(s, content), space|closer|quote|divider|dot) {
			return true
		}
	}
	if class.Is(keys.Phone) {
		l.phoneValue(content, stop, false)
		return true
	}
	value := s[content:stop]
	isCount := class.Is(keys.Counted) && all(value, digit)
	if !isCount && !Harmless(class, value) {
		l.mask(content, stop, XML)
		l.hide(content, stop)
	}
	return true
}

// closingTag returns the position of </name> from i on, or -1. After one search
// of the whole line has failed, only the next tag is tried.
func (l *line) closingTag(i int, name string) int {
	s := l.s
	for {
		j := strings.IndexByte(s[i:], '<')
		if j < 0 {
			break
		}
		i += j + 1
		if at(s, i) == '/' && begins(s, i+1, name) && at(s, i+1+len(name)) == '>' {
			return i - 1
		}
		if l.noClosingTag {
			break
		}
	}
	l.noClosingTag = true
	return -1
}
