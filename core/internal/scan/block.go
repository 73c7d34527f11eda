package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// A block is what is indented under a sensitive name, in YAML, protobuf text or
// a dump. Each value in it is masked, and its labels and dashes stay:
//
//	credentials:
//	  user: [REDACTED]
//	  keys:
//	  - [REDACTED]

// anyColumn is the column of a name that does not begin its line, as when a
// logger's prefix stands before the first line of a YAML document.
const anyColumn = -1

// opensBlock reports whether a name of this class makes all that is under it
// sensitive. The members of "auth" or "session" are judged by their own names.
func opensBlock(class keyClass) bool { return !class.Is(keys.Vague) }

func blockCarry(class keyClass, column int) carry {
	return carry{kind: inBlock, class: class, column: column, scalarColumn: -1}
}

// openBlock notes that a block may follow the name that begins at l.s[from].
func (l *line) openBlock(class keyClass, from int) {
	if opensBlock(class) {
		l.carry = blockCarry(class, l.columnOf(from))
	}
}

// columnOf returns the column of the name at l.s[from], or anyColumn.
func (l *line) columnOf(from int) int {
	if is(at(l.s, from-1), quote) {
		from--
	}
	if m, ok := l.startsLine(from); ok {
		return m.column
	}
	return anyColumn
}

// referenceLabels are the members of a Kubernetes volume's "secret", which only
// says where a secret is.
var referenceLabels = newWordSet(`secretname defaultmode optional`)

func (l *line) resumeBlock(open carry, m margin) {
	s := l.s
	label, isMember := yamlMember(s, m.item)
	if end := l.maskEnd(s, m.item); end > m.item && begins(s, end, ": ") {
		label, isMember = member{end, end, end}, true
	}
	if open.column == anyColumn {
		// After "cannot read token:" comes a message or a stack trace, and no block.
		isYAML := m.isItem() || isMember && m.indent > 0 && s[m.first-1] == ' '
		if !isYAML {
			return
		}
		open.column = 0
	}
	isInside := m.indent > open.column || m.indent == open.column && m.isItem()
	if !isInside {
		if s[m.first] == '#' {
			l.carry = open
		}
		return
	}
	inScalar := open.scalarColumn >= 0 && m.indent > open.scalarColumn
	if !inScalar {
		open.scalarColumn = -1
	}
	isCounted := open.class.Is(keys.Counted)
	switch {
	case inScalar:
		l.pairText(keys.Secret, m.first, len(s), Key)
	case isMember && referenceLabels.has(label.label(s)):
	case isMember && isCounted && isSetting(strings.TrimSpace(s[label.sep+1:])):
	case isMember && open.class.Is(keys.Phone) && NamesID(label.label(s)):
	case isMember:
		if LooksLikeSecret(label.label(s)) && !isIdentifier(label.label(s)) { // a map from keys to their owners
			l.pairText(open.class, label.start, label.end, Key)
		}
		l.maskLeaf(&open, skip(s, label.sep+1, blank), m.column)
	default:
		l.maskLeaf(&open, m.item, m.indent)
	}
	l.carry = open
	if open.class.Is(keys.Secret) && !isCounted {
		l.hide(m.first, len(s))
	}
}

// isSetting reports whether a value under a name such as "tokens", which can also head
// settings and counts, is a quantity or is too short for a token.
func isSetting(value string) bool {
	const minToken = 8
	return !hasSecretWord(value) && (len(value) < minToken || has(value, blank) || isTechnicalTerm(value))
}

// yamlMember returns the "label:" at s[i], if a blank or the end of the line follows.
func yamlMember(s string, i int) (member, bool) {
	m, ok := leadingMember(s, i)
	return m, ok && s[m.sep] == ':' && is(at(s, m.sep+1), space)
}

// maskLeaf masks the value that runs from l.s[start] to the end of the line.
func (l *line) maskLeaf(open *carry, start, column int) {
	s := l.s
	end := skipBack(s, len(s), start, blank)
	if isBlockScalar(s[start:end]) {
		open.scalarColumn = column
		return
	}
	if end > start && s[end-1] == ',' {
		end--
	}
	opensMessage := strings.HasSuffix(s[start:end], " {") && all(s[start:end-2], word)
	if strings.Trim(s[start:end], "[]{}()<>") == "" || opensMessage {
		return
	}
	if open.class.Is(keys.Phone) {
		l.phonesIn(start, end, false)
		return
	}
	l.pairLiteral(open.class, skipTypes(s[:end], start), end, Key)
}

// isBlockScalar reports whether value is YAML's header of a text on the next
// lines: | or >, perhaps after a tag, and with its modifiers.
func isBlockScalar(value string) bool {
	const maxHeader = 32
	if len(value) > maxHeader {
		return false
	}
	value = value[skipYAMLTag(value, 0):]
	return oneOf(at(value, 0), "|>") && strings.Trim(value[1:], "+-123456789 ") == ""
}

// skipYAMLTag skips a tag or an anchor, as in "!!binary aGk=" and "&db secret".
func skipYAMLTag(s string, i int) int {
	name := i + 1
	if begins(s, i, "!!") {
		name++
	} else if !begins(s, i, "!vault ") && at(s, i) != '&' {
		return i
	}
	end := skipAtMost(s, name, 32, lowercase|underscore|hyphen)
	if end == name || at(s, end) != ' ' {
		return i
	}
	return end + 1
}

// readHeading reads a name that heads a group of values with no separator, as
// "credentials {" does in protobuf text and HCL.
func (l *line) readHeading(m mention) bool {
	isHeading := at(l.s, m.to) == ' ' && oneOf(at(l.s, m.to+1), "{<") && !m.quoted() && is(m.name[0], lowercase)
	if !isHeading || m.class&(keys.Secret|keys.Vague|keys.Counted) != keys.Secret {
		return false
	}
	return l.readMessage(m.class, m.from, m.to+1)
}

// readTable reads a line that is the heading of a table in TOML or an INI file. All
// of the table is sensitive if any part of its name is: [secrets.billing].
func (l *line) readTable() {
	const maxHeading = 512
	if len(l.s) > maxHeading {
		return
	}
	s, _, _ := strings.Cut(l.s, " #")
	s = strings.TrimRight(s, " \t")
	if !strings.HasSuffix(s, "]") {
		return
	}
	first := marginOf(s, true).first
	name := strings.Trim(s[first:], "[]")
	isName := !strings.ContainsAny(name, "[],=") && (!has(name, blank) || has(name, quote))
	if at(s, first) != '[' || !isName || l.isJSON() {
		return
	}
	for part := range strings.SplitSeq(name, ".") {
		if class := l.Keys.Class(part); class.Is(keys.Secret) && !class.Is(keys.Vague|keys.Qualified) {
			l.objects.push(object{kind: allMembers, class: class, column: byFirstMember})
			return
		}
	}
}

// readMessage masks the protobuf message whose { or < is at l.s[i], and reports
// whether one is there.
func (l *line) readMessage(class keyClass, from, i int) bool {
	s := l.s
	first := skipAtMost(s, i+1, maxGap, blank)
	if first == len(s) {
		column := l.columnOf(from)
		if column != anyColumn {
			l.carry = blockCarry(class, column)
		}
		return column != anyColumn
	}
	if l.maskEnd(s, first) > first {
		return true
	}
	label, ok := leadingMember(s, first)
	if !ok || s[label.sep] != ':' && s[i] == '<' {
		return false
	}
	end := messageEnd(s, i)
	l.pairText(class&^keys.Header, first, skipBack(s, end, first, blank), Key)
	l.hide(i, end)
	return true
}

// messageEnd returns the position of the bracket that closes the one at s[i], or len(s).
func messageEnd(s string, i int) int {
	for depth := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			i = min(nextQuote(s, i+1, '"'), len(s)-1)
		case '{', '<':
			depth++
		case '}', '>':
			depth--
			if depth == 0 {
				return i
			}
		}
	}
	return len(s)
}
