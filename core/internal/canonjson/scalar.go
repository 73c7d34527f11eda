package canonjson

import (
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

func (e *Encoder) literal(word string) bool {
	end := e.pos + len(word)
	if end > len(e.src) || string(e.src[e.pos:end]) != word {
		return false
	}
	e.pos, e.out = end, append(e.out, word...)
	return true
}

func (e *Encoder) number() bool {
	start := e.pos
	e.accept('-')
	if !e.accept('0') && !e.digits() {
		return false
	}
	if e.accept('.') && !e.digits() {
		return false
	}
	if e.accept('e') || e.accept('E') {
		if !e.accept('+') {
			e.accept('-')
		}
		if !e.digits() {
			return false
		}
	}
	e.out = append(e.out, e.src[start:e.pos]...)
	return true
}

// accept passes over c, if that is the very next byte.
func (e *Encoder) accept(c byte) bool {
	if e.pos == len(e.src) || e.src[e.pos] != c {
		return false
	}
	e.pos++
	return true
}

func (e *Encoder) digits() bool {
	start := e.pos
	for e.pos < len(e.src) && e.src[e.pos]-'0' <= 9 {
		e.pos++
	}
	return e.pos > start
}

// plainPrefix returns how many bytes at the start of text are sure to be neither a quote, a
// backslash nor a control character. It looks at eight at a time, and leaves the last few.
//
// To subtract n from each byte of a word sets the top bit of each byte that was below n.
// XOR with a character first makes the bytes that equal it zero, and so below 1.
func plainPrefix(text []byte) int {
	const ones, tops = 0x0101010101010101, 0x8080808080808080
	n := 0
	for ; n+8 <= len(text); n += 8 {
		word := binary.LittleEndian.Uint64(text[n:])
		special := ((word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) &^ word & tops
		if special != 0 {
			return n + bits.TrailingZeros64(special)/8
		}
	}
	return n
}

func (e *Encoder) string() bool {
	src, copied := e.src, e.pos
	for i := copied + 1; i < len(src); i++ {
		i += plainPrefix(src[i:])
		if i == len(src) {
			break
		}
		switch c := src[i]; {
		case c == '"':
			e.pos, e.out = i+1, append(e.out, src[copied:i+1]...)
			return true
		case c == '\\':
			r, size := unescape(src[i:])
			if size == 0 {
				return false
			}
			e.out = appendRune(append(e.out, src[copied:i]...), r)
			copied = i + size
			i = copied - 1
		case c < ' ':
			return false
		}
	}
	return false
}

// unescape reads the escape at the start of s. The size is zero if it is not valid.
func unescape(s []byte) (r rune, size int) {
	if len(s) >= 2 {
		if i := strings.IndexByte(`"\/bfnrt`, s[1]); i >= 0 {
			return rune("\"\\/\b\f\n\r\t"[i]), 2
		}
	}
	r, ok := codeUnit(s)
	if !ok {
		return 0, 0
	}
	if utf16.IsSurrogate(r) {
		second, _ := codeUnit(s[6:])
		if pair := utf16.DecodeRune(r, second); pair != utf8.RuneError {
			return pair, 12
		}
	}
	return r, 6
}

// codeUnit reads \uXXXX.
func codeUnit(s []byte) (rune, bool) {
	if len(s) < 6 || s[0] != '\\' || s[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	if _, err := hex.Decode(unit[:], s[2:6]); err != nil {
		return 0, false
	}
	return rune(unit[0])<<8 | rune(unit[1]), true
}

func appendRune(dst []byte, r rune) []byte {
	switch {
	case r == '"' || r == '\\':
		return append(dst, '\\', byte(r))
	case r < ' ' || utf16.IsSurrogate(r): // Half a pair has no UTF-8 form.
		return hex.AppendEncode(append(dst, `\u`...), []byte{byte(r >> 8), byte(r)})
	}
	return utf8.AppendRune(dst, r)
}
