package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// A sensitive name can be split between an object and its member, as a logger's
// group splits it: {"card": {"number": ...}}, {"api": {"key": ...}}. Whichever of
// the two words is a trigger leads to the other.

// isGroupName reports whether name is that of an object whose "number" or "id" is
// sensitive. Those two words are too common to be triggers.
func isGroupName(name string) bool {
	last := lastWord(name)
	return strings.EqualFold(last, "card") || strings.EqualFold(last, "account") || strings.EqualFold(last, "session")
}

// opensGroup reports whether a bracket may follow the name that ends at s[end].
func opensGroup(s string, end int) bool {
	const maxSeparator = len(`\": `)
	return is(at(s, untilAtMost(s, end, maxSeparator, opener|alnum)), opener)
}

// readGroup reads the object, or the list of objects, after the name that ends at end.
func (l *line) readGroup(name string, end int) {
	s := l.s
	f, ok := separator(s, end)
	if !ok || !l.on.Has(Key) || !isGroupName(name) {
		return
	}
	o := object{kind: numbered, class: keys.Secret | keys.Grouped, column: byBrackets}
	if strings.EqualFold(lastWord(name), "session") {
		o.kind, o.class = session, keys.Secret
	}
	if at(s, f.value) == '{' {
		l.pairForward(o, f.value+1)
	}
	for i := f.value; oneOf(at(s, i), "[,") && at(s, i+1) == '{' && l.allowance >= 0; {
		l.pairForward(o, i+len("[{"))
		i = new(brackets).read(s, i+1)
	}
}

// followsGroupName reports whether the name at s[start] is that of the first member
// of an object that has a name itself.
func followsGroupName(s string, start int) bool {
	return begins(s, start-len(`:{"`), `:{"`) || begins(s, start-len(`:{\"`), `:{\"`)
}

// classInGroup returns the class of the first member of the object at l.s[open].
func (l *line) classInGroup(name string, open int) keyClass {
	const maxJoined = 30 // Joining longer names would allocate.
	group, ok := memberBefore(l.s, open)
	if !ok || group.end-group.start+len(name) > maxJoined || !strings.EqualFold(name, "key") {
		return 0
	}
	return l.ClassUnder(group.label(l.s), name)
}
