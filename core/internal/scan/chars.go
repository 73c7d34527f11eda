package scan

import (
	"encoding/binary"
	"strings"
)

// charClass is a set of kinds of byte.
type charClass uint32

const (
	lowercase charClass = 1 << iota
	uppercase
	digit
	hexLetter
	underscore
	hyphen
	dot
	base64Sign // + / =
	tilde
	nonASCII
	blank   // space and tab
	control // the other bytes below space
	opener  // ( [ {
	closer  // ) ] }
	quote   // " ' `
	divider // & ; ,
	slash
	equals
	wideLead // the first byte of full-width punctuation, and of some letters

	letter    = lowercase | uppercase
	alnum     = letter | digit
	hex       = digit | hexLetter
	word      = alnum | underscore
	base64URL = word | hyphen
	base64Std = alnum | base64Sign
	asciiName = base64URL | dot
	nameChar  = asciiName | nonASCII
	space     = blank | control
)

var classes = func() (t [256]charClass) {
	for class, chars := range map[charClass]string{
		lowercase: "abcdefghijklmnopqrstuvwxyz", uppercase: "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
		digit: "0123456789", hexLetter: "abcdefABCDEF", underscore: "_", hyphen: "-", dot: ".",
		base64Sign: "+/=", tilde: "~", blank: " \t", opener: "([{", closer: ")]}", quote: "\"'`", divider: "&;,",
		slash: "/", equals: "=", wideLead: "\xe2\xe3\xef",
	} {
		for i := range len(chars) {
			t[chars[i]] |= class
		}
	}
	for c := range t {
		if c >= 0x80 {
			t[c] |= nonASCII
		} else if c < ' ' && c != '\t' {
			t[c] = control
		}
	}
	return t
}()

// steps is how many bytes the matchers have read, if counting is set. It lets a
// test show that time is linear without a clock.
var steps int

// at returns s[i], or zero outside s. The ends of a text thus read as space.
func at(s string, i int) byte {
	if counting {
		steps++
	}
	if uint(i) < uint(len(s)) {
		return s[i]
	}
	return 0
}

func is(c byte, class charClass) bool {
	if counting {
		steps++
	}
	return classes[c]&class != 0
}

// skip returns the end of the run of class that begins at s[i].
func skip(s string, i int, class charClass) int {
	for uint(i) < uint(len(s)) && is(s[i], class) {
		i++
	}
	return i
}

// skipAtMost is skip for a run of at most n bytes.
func skipAtMost(s string, i, n int, class charClass) int {
	return skip(s[:min(len(s), i+n)], i, class)
}

// skipBack returns the start, not before floor, of the run of class that ends at i.
func skipBack(s string, i, floor int, class charClass) int {
	for floor = max(floor, 0); i > floor && is(s[i-1], class); {
		i--
	}
	return i
}

// until returns the position of the first byte of class from i on, or len(s).
func until(s string, i int, class charClass) int {
	for uint(i) < uint(len(s)) && !is(s[i], class) {
		i++
	}
	return i
}

// untilAtMost is until within n bytes.
func untilAtMost(s string, i, n int, class charClass) int {
	return until(s[:min(len(s), i+n)], i, class)
}

// backTo returns the position, not before floor, after the last byte of class before i.
func backTo(s string, i, floor int, class charClass) int {
	for floor = max(floor, 0); i > floor && !is(s[i-1], class); {
		i--
	}
	return i
}

// index returns the position of the first c from i on, or len(s).
func index(s string, i int, c byte) int {
	j := strings.IndexByte(s[i:], c)
	if j < 0 {
		j = len(s) - i
	}
	if counting {
		steps += j
	}
	return i + j
}

// wordLen is how many bytes markBytes reads.
const wordLen = 8

// markBytes reads the first eight bytes of s as a little-endian word, and sets the top
// bit of each that equals c. The XOR makes those bytes zero, and a zero byte is the only
// one that has no top bit either before or after 0x7f is added to its low bits.
func markBytes(s string, c byte) uint64 {
	const each, lowBits = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	w := binary.LittleEndian.Uint64([]byte(s[:wordLen])) ^ uint64(c)*each
	return ^((w&lowBits + lowBits) | w | lowBits)
}

// all reports whether every byte of s is of class, and has whether any is.
func all(s string, class charClass) bool { return skip(s, 0, class) == len(s) }

func has(s string, class charClass) bool { return until(s, 0, class) < len(s) }

func begins(s string, i int, prefix string) bool {
	return uint(i) <= uint(len(s)) && strings.HasPrefix(s[i:], prefix)
}

// beginsFold is begins in any ASCII letter case. The prefix is in lower case.
func beginsFold(s string, i int, prefix string) bool {
	if i < 0 || len(s)-i < len(prefix) {
		return false
	}
	for j := range len(prefix) {
		if toLower(s[i+j]) != prefix[j] {
			return false
		}
	}
	return true
}

func toLower(c byte) byte {
	if is(c, uppercase) {
		return c | 0x20
	}
	return c
}

func oneOf(c byte, chars string) bool {
	for i := range len(chars) {
		if chars[i] == c {
			return true
		}
	}
	return false
}

// wordSet is a set of lower-case words of up to 31 bytes. It is asked about many
// words that it does not hold, so it is indexed by length and first letter, which
// rules most of them out at once.
type wordSet struct {
	initials [32]uint32 // by length, a bit for the low five bits of each first letter
	byLength [32][]string
}

func newWordSet(words string) *wordSet {
	set := new(wordSet)
	for w := range strings.FieldsSeq(words) {
		set.initials[len(w)] |= 1 << (w[0] % 32)
		set.byLength[len(w)] = append(set.byLength[len(w)], w)
	}
	return set
}

// has reports whether the set holds w in any ASCII letter case.
func (set *wordSet) has(w string) bool {
	if len(w) == 0 || len(w) >= len(set.initials) || set.initials[len(w)]>>(w[0]%32)&1 == 0 {
		return false
	}
	first := toLower(w[0])
	for _, member := range set.byLength[len(w)] {
		if member[0] == first && beginsFold(w, 0, member) {
			return true
		}
	}
	return false
}

// byInitial returns a table that lists the items under the first byte of their names.
func byInitial[T any](items []T, name func(T) string) *[256][]T {
	table := new([256][]T)
	for _, item := range items {
		initial := name(item)[0]
		table[initial] = append(table[initial], item)
	}
	return table
}
