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

// groupReach is how far before a member the name of its object is looked for.
const groupReach = 256

// mayBeKeyOfGroup reports whether the name at s[start] is "key" in quotes, shortly
// after an object has been opened under a name.
func mayBeKeyOfGroup(s, name string, start int) bool {
	const reach = 2 * groupReach // The quotes in s can still be escaped.
	return at(s, start-1) == '"' && strings.EqualFold(name, "key") && strings.Contains(s[max(0, start-reach):start], ":{")
}

// classInGroup returns the class that the member at l.s[from] takes from the name of
// the object that it is in.
func (l *line) classInGroup(name string, from int) keyClass {
	const maxJoined = 30 // Joining longer names would allocate.
	floor := max(0, from-groupReach)
	w := memberWalker{s: l.s[floor:], pos: from - floor}
	for more := true; more; {
		_, more = w.previous()
	}
	open := floor + w.pos
	if !l.spend(from-open) || w.depth >= 0 || l.s[open] != '{' {
		return 0
	}
	group, ok := memberBefore(l.s, open)
	label := group.label(l.s)
	if !ok || len(label)+len(name) > maxJoined || !l.Keys.Class(label).Is(keys.Lead) {
		return 0
	}
	return l.ClassUnder(label, name)
}
