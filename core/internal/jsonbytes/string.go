// Package jsonbytes writes JSON strings, and steps through JSON that an encoder
// wrote, without building Go values from it.
package jsonbytes

import (
	"bytes"
	"context"
	"encoding/binary"
	"log/slog"
	"math/bits"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// invalidByte returns what slog writes for a byte that is not UTF-8. That depends
// on the Go release and on its experiments, so slog is asked.
var invalidByte = sync.OnceValue(func() string {
	var out bytes.Buffer
	_ = slog.NewJSONHandler(&out, nil).Handle(context.Background(), slog.NewRecord(time.Time{}, 0, "\xff", 0))
	if strings.Contains(out.String(), `\ufffd`) {
		return `\ufffd`
	}
	return "\ufffd"
})

// AppendString appends s in quotes, exactly as slog's JSON handler would.
func AppendString(dst []byte, s string) []byte {
	return append(AppendContent(append(dst, '"'), s), '"')
}

// AppendContent is [AppendString] without the quotes.
func AppendContent(dst []byte, s string) []byte {
	n := plainPrefixLen(s)
	dst = append(dst, s[:n]...)
	if n == len(s) {
		return dst
	}
	return appendEscaped(dst, s[n:], false)
}

// AppendExact is [AppendString], but it keeps bytes that are not UTF-8, so that
// [Unquote] always gives s back.
func AppendExact(dst []byte, s string) []byte {
	return append(appendEscaped(append(dst, '"'), s, true), '"')
}

// plainPrefixLen returns how many bytes at the start of s are surely ASCII that needs
// no escape. It tests whole words, of which the last can overlap the one before.
func plainPrefixLen(s string) int {
	switch n := len(s); {
	case n >= 8:
		i := 0
		for ; i < n-8; i += 8 {
			if special(load(s, i)) != 0 {
				return i
			}
		}
		if special(load(s, n-8)) != 0 {
			return i
		}
		return n
	case n >= 4:
		first, last := binary.LittleEndian.Uint32([]byte(s[:4])), binary.LittleEndian.Uint32([]byte(s[n-4:]))
		if special(uint64(first)|uint64(last)<<32) == 0 {
			return n
		}
	}
	return 0
}

func load(s string, i int) uint64 { return binary.LittleEndian.Uint64([]byte(s[i : i+8])) }

// special sets the top bit of the lowest byte of word that is a control character,
// a quote, a backslash or not ASCII. Subtracting from a byte that is too small
// sets its top bit. The borrow can also mark higher bytes, which does no harm.
func special(word uint64) uint64 {
	const each = 0x0101010101010101
	control := word - ' '*each
	quote := (word ^ '"'*each) - each
	backslash := (word ^ '\\'*each) - each
	return (word | control | quote | backslash) & (0x80 * each)
}

// appendEscaped copies eight bytes at a time, and then takes back those from the
// first special one on, which it writes in the slow way.
func appendEscaped(dst []byte, s string, exact bool) []byte {
	for i := 0; i < len(s); {
		if len(s)-i >= 8 {
			word := load(s, i)
			dst = binary.LittleEndian.AppendUint64(dst, word)
			marks := special(word)
			if marks == 0 {
				i += 8
				continue
			}
			plain := bits.TrailingZeros64(marks) / 8
			dst = dst[:len(dst)-8+plain]
			i += plain
		}
		switch c := s[i]; {
		case c >= utf8.RuneSelf:
			var size int
			dst, size = appendRunes(dst, s[i:], exact)
			i += size - 1
		case escapeLetters[c] != 0:
			dst = append(dst, '\\', escapeLetters[c])
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		default:
			dst = append(dst, c)
		}
		i++
	}
	return dst
}

// appendRunes appends one or more of the runes that begin s, of which the first is
// not ASCII. It also returns how many bytes of s those take.
func appendRunes(dst []byte, s string, exact bool) (_ []byte, size int) {
	for isCommonThreeByteRune(s[size:]) {
		size += 3
	}
	if size > 0 {
		return append(dst, s[:size]...), size
	}
	r, size := utf8.DecodeRuneInString(s)
	switch {
	case size == 1 && !exact:
		return append(dst, invalidByte()...), size
	case r == '\u2028' || r == '\u2029':
		return append(dst, '\\', 'u', '2', '0', '2', hex[r&0xf]), size
	}
	return append(dst, s[:size]...), size
}

const hex = "0123456789abcdef"

var escapeLetters = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't'}

// isCommonThreeByteRune reports whether s begins with a rune from U+3000 to U+CFFF,
// where Chinese, Japanese and most Korean text lies. None of those needs an escape.
func isCommonThreeByteRune(s string) bool {
	return len(s) >= 3 && 0xe3 <= s[0] && s[0] <= 0xec && s[1]&0xc0 == 0x80 && s[2]&0xc0 == 0x80
}

// Unquote returns the text of a JSON string. Any other value is returned as it is.
// Unlike encoding/json, it keeps bytes that are not UTF-8.
func Unquote(raw string) string {
	if len(raw) < 2 || raw[0] != '"' {
		return raw
	}
	content := raw[1 : len(raw)-1]
	if !strings.Contains(content, `\`) {
		return content
	}
	text := make([]byte, 0, len(content))
	for {
		plain, escape, _ := strings.Cut(content, `\`)
		text = append(text, plain...)
		if escape == "" {
			return string(text)
		}
		r, width := unescape(escape)
		text = utf8.AppendRune(text, r)
		content = escape[width:]
	}
}

// unescape decodes what follows a backslash.
func unescape(s string) (r rune, width int) {
	if i := strings.IndexByte("bfnrt", s[0]); i >= 0 {
		return rune("\b\f\n\r\t"[i]), 1
	}
	r, ok := codeUnit(s)
	if !ok {
		return rune(s[0]), 1
	}
	if next, isEscape := strings.CutPrefix(s[5:], `\`); isEscape {
		low, _ := codeUnit(next)
		if pair := utf16.DecodeRune(r, low); pair != utf8.RuneError {
			return pair, 11
		}
	}
	return r, 5
}

// codeUnit decodes the letter u and four hex digits.
func codeUnit(s string) (rune, bool) {
	if len(s) < 5 || s[0] != 'u' {
		return 0, false
	}
	n, err := strconv.ParseUint(s[1:5], 16, 16)
	return rune(n), err == nil
}
