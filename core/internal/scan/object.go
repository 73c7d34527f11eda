package scan

import (
	"strings"

	"github.com/belay/belay/core/internal/keys"
)

// One member of an object can make others sensitive. That member is the marker:
//
//	{"name": "DB_PASSWORD", "value": "..."}
//	{"kind": "Secret", "data": {...}}
//	{"kty": "RSA", "d": "..."}
//
// The other members can stand on either side of the marker. Those to its right
// are found as the lines arrive. Those on earlier lines are found only if the
// text still holds them, which a stream's text does not.

// object is an object whose marker has been seen.
type object struct {
	kind  objectKind
	class keyClass // that its sensitive members take
	// marker is a hash of the marker's label. Where no bracket ends an object, the
	// same label begins the next one.
	marker uint8
	// column is where its members begin, if indentation ends it. It is byBrackets
	// otherwise, and then depth counts the brackets that are open inside it.
	column, depth int32
	lines         int32 // how many it has had since the marker
}

type objectKind uint8

const (
	nameAndValue objectKind = iota
	kubernetesSecret
	privateJWK
	numbered     // a card or an account, whose "number" is a card number or an account number
	session      // whose "id" is a session ID
	phoneNumbers // the object or list under a phone-like name
	allMembers   // a TOML table, or the data of a Kubernetes Secret
)

const (
	byBrackets = -1
	// byFirstMember stands for the column of a TOML table until its first member shows it.
	byFirstMember = -2
	// maxObjectLines is how many lines after its marker an object is followed.
	maxObjectLines = 10_000
)

var (
	// nameLabels are the last words of labels whose value is a name.
	nameLabels = newWordSet(`name key k field column header param parameter variable var env setting option flag type label property attribute path id`)
	// valueLabels are the last words of labels whose value goes with that name.
	valueLabels = newWordSet(`value values val vals v data content contents default`)
	// wholeValueLabels do so only by themselves: "before" in an audit record, but not "created_before".
	wholeValueLabels = newWordSet(`old new before after previous string`)
	jwkLabels        = newWordSet(`d p q dp dq qi k oth priv`)
)

func isValueLabel(label string) bool {
	return valueLabels.has(lastWord(label)) || wholeValueLabels.has(label)
}

// holdsSecret reports whether the member with this label is sensitive.
func (o *object) holdsSecret(label string) bool {
	switch o.kind {
	case nameAndValue:
		return isValueLabel(label)
	case kubernetesSecret:
		return strings.EqualFold(label, "data") || strings.EqualFold(label, "stringData") || label == "string_data"
	case privateJWK:
		return jwkLabels.has(label)
	case numbered:
		return numberWords.has(label)
	case session:
		return strings.EqualFold(label, "id") || strings.EqualFold(label, "key")
	default:
		return label != ""
	}
}

func (o *object) isMarker(label string) bool {
	return o.kind == nameAndValue && hashLabel(label) == o.marker && nameLabels.has(lastWord(label))
}

func hashLabel(label string) uint8 {
	var h uint8
	for i := range len(label) {
		h = h*31 + label[i]
	}
	return h
}

func lastWord(name string) string { return name[wordStart(name, len(name)):] }

// objectStack holds the objects that are open at the end of a line, outermost first.
type objectStack struct {
	count int
	open  [4]object
}

// push adds o. If the stack is full, o takes the place of the innermost object.
func (st *objectStack) push(o object) {
	if st.count > 0 && st.open[st.count-1] == o {
		return
	}
	st.count = min(st.count+1, len(st.open))
	st.open[st.count-1] = o
}

// readNamedObject reads a mention that is the value of a member such as "name".
func (l *line) readNamedObject(m mention) bool {
	s := l.s
	if !m.quoted() { // a path: /prod/db/password
		m.from = skipBack(s, m.from, m.from-2*keys.MaxLen, nameChar|slash)
	}
	if m.name == "Secret" && at(s, m.to) == '{' && at(s, m.from-1) == '&' { // the String method of its Go type
		l.pairForward(object{kind: kubernetesSecret, class: keys.Secret, column: byBrackets}, m.to+1)
		return true
	}
	marker, ok := memberBefore(s, m.from)
	if !ok || m.quoted() && !isNameLike(m.name) {
		return false
	}
	o := object{class: m.class, marker: hashLabel(marker.label(s))}
	switch label := marker.label(s); {
	case m.name == "Secret" && strings.EqualFold(label, "kind"):
		o.kind, o.class = kubernetesSecret, keys.Secret
		if begins(s, m.to, " APIVersion:") { // inside TypeMeta:{...}
			o.depth = 1
		}
	case !nameLabels.has(lastWord(label)):
		return false
	}
	return l.pairSiblings(o, marker, m.to) || m.quoted()
}

// isNameLike tells a name such as "API key" from a sentence that ends in one.
func isNameLike(name string) bool {
	const maxWords = 4
	return strings.Count(name, " ") < maxWords
}

// pairSiblings masks the sensitive members of the object around a marker that
// ends at after. It reports whether it found one.
func (l *line) pairSiblings(o object, marker member, after int) bool {
	m, startsLine := l.startsLine(marker.from(l.s))
	o.column = byBrackets
	isIndented := startsLine && !marker.inQuotes(l.s) && lastByte(l.s, 0) != ',' && l.endsWithValue(after)
	if isIndented {
		o.column = int32(m.column)
	}
	found := l.pairForward(o, after)
	switch {
	case found && o.kind == nameAndValue:
		return true
	case !isIndented:
		return l.pairBackward(o, marker) || found
	case !m.isItem():
		return l.pairEarlierLines(o)
	}
	return false
}

// endsWithValue reports whether no other member follows position i in the line.
func (l *line) endsWithValue(i int) bool {
	w := memberWalker{s: l.s, pos: i}
	_, more := w.next()
	l.spend(w.cost(i))
	return !more && w.depth == 0
}

// pairForward masks the sensitive members from l.s[from] on, and keeps o for the
// next line if it can go on there. It reports whether it found such a member.
func (l *line) pairForward(o object, from int) bool {
	found, open := l.pairMembers(&o, from)
	// A line of logfmt is a whole object, and no bracket says so.
	last := lastByte(l.s, 0)
	goesOn := o.column != byBrackets || o.depth > 0 || oneOf(last, ",{:") || last == '"' && l.isJSON()
	if open && goesOn {
		l.objects.push(o)
	}
	return found
}

// pairMembers masks the sensitive members of o from l.s[from] to the end of the
// line. It reports whether it found any, and whether o is still open.
func (l *line) pairMembers(o *object, from int) (found, open bool) {
	w := memberWalker{s: l.s, pos: from, depth: int(o.depth)}
	for m, ok := w.next(); ok && l.spend(w.cost(from)); m, ok = w.next() {
		from = w.pos
		label := m.label(l.s)
		if o.isMarker(label) {
			return found, false
		}
		if o.holdsSecret(label) {
			found = true
			l.pairObjectMember(o, m)
		}
	}
	l.spend(w.cost(from))
	if o.column == byBrackets {
		o.depth = int32(w.depth)
	}
	return found, w.depth >= 0
}

// pairObjectMember masks a sensitive member of o. In a Secret's data the names
// stay readable.
func (l *line) pairObjectMember(o *object, m member) {
	value := skipAtMost(l.s, m.sep+1, maxGap, blank)
	if o.kind == kubernetesSecret && at(l.s, value) == '{' {
		l.pairForward(object{kind: allMembers, class: o.class, column: byBrackets}, value+1)
		return
	}
	l.pairMember(m, o.class)
}

// resumeObjects reads a line that may hold more members of the open objects.
func (l *line) resumeObjects(m margin) {
	if m.first == len(l.s) {
		return
	}
	earlier := l.objects
	l.objects.count = 0
	for _, o := range earlier.open[:earlier.count] {
		o.lines++
		if o.lines > maxObjectLines {
			continue
		}
		// Objects that open inside o on this line go above it.
		slot := l.objects.count
		l.objects.push(o)
		if l.resumeObject(&o, m) {
			l.objects.open[min(slot, l.objects.count-1)] = o
		} else if slot < l.objects.count {
			l.objects.count = slot + copy(l.objects.open[slot:], l.objects.open[slot+1:l.objects.count])
		}
	}
}

// resumeObject reads the next line of o, and reports whether o is still open.
func (l *line) resumeObject(o *object, m margin) bool {
	s, c := l.s, l.s[m.first]
	first, isMember := leadingMember(s, m.first)
	if o.column == byBrackets {
		goesOn := o.depth > 0 || isMember || m.indent > 0 || is(c, closer) || oneOf(c, `,:"`)
		if !goesOn && (o.kind != phoneNumbers || !startsJSONValue(s, m.first) || startsRecord(s)) {
			return false
		}
		if o.kind == phoneNumbers {
			b := brackets{depth: int(o.depth) + 1}
			l.phonesIn(m.first, b.read(s, m.first), true)
			o.depth = int32(b.depth - 1)
			return b.depth > 0 && !b.cut
		}
		_, open := l.pairMembers(o, m.first)
		return open
	}
	if o.column == byFirstMember && isMember {
		o.column = int32(m.indent)
	}
	switch {
	case c == '#':
		return true
	case o.column == byFirstMember, o.kind == allMembers && c == '[':
		return false
	case m.indent != int(o.column):
		return m.indent > int(o.column)
	case !isMember:
		if label, isHeading := strings.CutSuffix(s[m.first:], " {"); isHeading && all(label, word) { // protobuf text
			if o.holdsSecret(label) {
				l.carry = blockCarry(o.class, m.column)
			}
			return true
		}
		// The elements or the end of a member's value can stand in its column.
		return m.isItem() || oneOf(c, "}]>")
	case o.isMarker(first.label(s)), o.kind == allMembers && s[first.sep] != '=':
		return false
	case o.holdsSecret(first.label(s)):
		l.pairObjectMember(o, first)
	}
	return true
}

// earlierMembers are sensitive members that stand before their marker, nearest first.
type earlierMembers struct {
	count int
	list  [8]member // with positions in the whole text
}

func (e *earlierMembers) add(m member) {
	if e.count < len(e.list) {
		e.list[e.count] = m
		e.count++
	}
}

// pairBackward masks the sensitive members before the marker, in an object that
// brackets or the line enclose.
func (l *line) pairBackward(o object, marker member) bool {
	from := l.offset + marker.from(l.s)
	w := memberWalker{s: l.text, pos: from}
	var found earlierMembers
	for m, ok := w.previous(); ok; m, ok = w.previous() {
		label := m.label(l.text)
		if o.isMarker(label) {
			// In name=a value=1 name=b, the value is a's. In value=1 name=a
			// value=2 name=b it is b's, and masking one too many is the lesser harm.
			break
		}
		if o.holdsSecret(label) {
			found.add(m)
		}
	}
	return l.spend(w.cost(from)) && l.pairEarlier(o, &found)
}

// pairEarlierLines is pairBackward for an object that indentation encloses.
func (l *line) pairEarlierLines(o object) bool {
	var found earlierMembers
	framed := frameEnd(l.s) > 0
	for end := l.offset - 1; end > 0; {
		start := strings.LastIndexByte(l.text[:end], '\n') + 1
		s := strings.TrimSuffix(l.text[start:end], "\r")
		if !l.spend(end - start + 1) {
			return false
		}
		end = start - 1
		m := marginOf(s, framed)
		isNested := m.column > int(o.column) && m.indent >= int(o.column)
		if m.first == len(s) || isNested || m.indent == int(o.column) && oneOf(s[m.first], "#}]>") {
			continue
		}
		first, isMember := leadingMember(s, m.item)
		if !isMember || m.column != int(o.column) {
			break
		}
		if o.isMarker(first.label(s)) {
			return false // What was found belongs to that name.
		}
		if o.holdsSecret(first.label(s)) {
			found.add(member{start + first.start, start + first.end, start + first.sep})
		}
		if m.isItem() {
			break
		}
	}
	return l.pairEarlier(o, &found)
}

// pairEarlier masks members that the scan has passed.
func (l *line) pairEarlier(o object, found *earlierMembers) bool {
	for _, m := range found.list[:found.count] {
		start := l.offset
		if m.sep < start {
			start = strings.LastIndexByte(l.text[:m.sep], '\n') + 1
		}
		l.replay(o, member{m.start - start, m.end - start, m.sep - start}, start)
	}
	return found.count > 0
}

// replay masks the member m of the line that begins at l.text[start], and then
// follows its value over the next lines for as long as that stays open.
func (l *line) replay(o object, m member, start int) {
	if start == l.offset {
		l.pairObjectMember(&o, m)
		return
	}
	in := l.nestedScope("")
	in.base, in.inner = l.base-l.offset, l.inner
	for isFirst := true; start <= l.offset && (isFirst || !in.idle()); isFirst = false {
		end := index(l.text, start, '\n')
		earlier := l.enter(in, l.text, start, end)
		if isFirst {
			in.framed = frameEnd(earlier.s) > 0
			earlier.pairObjectMember(&o, m)
		} else {
			earlier.resumeUnfinished()
		}
		if earlier.pendingCarry.kind != closed {
			in.carry = earlier.pendingCarry
		}
		l.leave(earlier)
		if !l.spend(end - start) {
			return
		}
		start = end + 1
	}
}
