package scan

import (
	"crypto/hmac"
	"crypto/sha256"
	hexenc "encoding/hex"
	"hash"
	"strings"
	"sync"
	"unicode/utf8"
)

// DefaultMask replaces a secret unless the user picks another.
const DefaultMask = "[REDACTED]"

// pseudonymLen is the number of hex digits in a pseudonym.
const pseudonymLen = 16

// masker writes replacements, and recognises them so that none is masked again.
type masker struct {
	mask string
	// A pseudonym is head, the digits, then tail.
	head, tail string
	hashers    *sync.Pool // of *hasher; nil without a pseudonym key
}

type hasher struct {
	mac hash.Hash
	sum [sha256.Size]byte
}

func newMasker(mask string, key []byte) masker {
	m := masker{mask: mask, head: mask + "-"}
	if last := len(mask) - 1; last > 0 && oneOf(mask[last], "])}>") {
		m.head, m.tail = mask[:last]+"-", mask[last:]
	}
	if key != nil {
		m.hashers = &sync.Pool{New: func() any { return &hasher{mac: hmac.New(sha256.New, key)} }}
	}
	return m
}

// Mask returns the replacement for a value that is not shown or hashed.
func (m *masker) Mask() string { return m.mask }

// Pseudonymous reports whether a replacement depends on the value.
func (m *masker) Pseudonymous() bool { return m.hashers != nil }

// Replacement returns what stands for value.
func (m *masker) Replacement(value string) string {
	if m.hashers == nil {
		return m.mask
	}
	return string(m.appendPseudonym(nil, value))
}

func (m *masker) appendPseudonym(dst []byte, value string) []byte {
	h := m.hashers.Get().(*hasher)
	h.mac.Reset()
	h.mac.Write(bytesOf(value))
	sum := h.mac.Sum(h.sum[:0])
	dst = append(dst, m.head...)
	dst = hexenc.AppendEncode(dst, sum[:pseudonymLen/2])
	m.hashers.Put(h)
	return append(dst, m.tail...)
}

// maskEnd returns the end of the mask or pseudonym at s[i], or i.
func (m *masker) maskEnd(s string, i int) int {
	if c := at(s, i); c != m.mask[0] && c != DefaultMask[0] {
		return i
	}
	if begins(s, i, m.head) {
		digits := i + len(m.head)
		end := skipAtMost(s, digits, pseudonymLen, hex)
		if end-digits == pseudonymLen && begins(s, end, m.tail) {
			return end + len(m.tail)
		}
	}
	if begins(s, i, m.mask) {
		return i + len(m.mask)
	}
	if begins(s, i, DefaultMask) {
		return i + len(DefaultMask)
	}
	return i
}

// Masked reports whether value is empty or is already a replacement.
func (m *masker) Masked(value string) bool {
	if m.maskEnd(value, 0) == len(value) {
		return true
	}
	shown, ok := strings.CutPrefix(value, lastFourStars)
	return ok && utf8.RuneCountInString(shown) == 4
}

// covered reports whether s[from:to] lies inside one replacement.
func (m *masker) covered(s string, from, to int) bool {
	for start := max(0, from-max(len(m.mask), len(DefaultMask))-pseudonymLen); start <= from; start++ {
		if m.maskEnd(s, start) >= to {
			return true
		}
	}
	return false
}

const lastFourStars = "****"

// LastFour returns value with all but its last four characters hidden. A value
// so short that this would show half of it is masked whole.
func (m *masker) LastFour(value string) string {
	if m.Masked(value) {
		return value
	}
	if utf8.RuneCountInString(value) <= 8 {
		return m.mask
	}
	i := len(value)
	for range 4 {
		_, n := utf8.DecodeLastRuneInString(value[:i])
		i -= n
	}
	return lastFourStars + value[i:]
}
