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
	if n := plainPrefix(s); n < len(s) {
		return appendEscaped(dst, s, n, false)
	}
	return append(dst, s...)
}

// AppendExact is [AppendString], but it keeps bytes that are not UTF-8, so that
// [Unquote] always gives s back.
func AppendExact(dst []byte, s string) []byte {
	return append(appendEscaped(append(dst, '"'), s, plainPrefix(s), true), '"')
}

// plainPrefix returns how many bytes at the start of s are ASCII that needs no
// escape. It tests eight bytes at a time.
func plainPrefix(s string) int {
	n := len(s)
	switch {
	case n >= 8:
		for i := 0; i < n-8; i += 8 {
			if marks := special(binary.LittleEndian.Uint64([]byte(s[i : i+8]))); marks != 0 {
				return i + bits.TrailingZeros64(marks)/8
			}
		}
		// The last word can overlap the one before. With no mark, this gives n.
		return n - 8 + bits.TrailingZeros64(special(binary.LittleEndian.Uint64([]byte(s[n-8:]))))/8
	case n >= 4:
		first, last := binary.LittleEndian.Uint32([]byte(s[:4])), binary.LittleEndian.Uint32([]byte(s[n-4:]))
		if special(uint64(first)|uint64(last)<<32) == 0 {
			return n
		}
	}
	for i := range n {
		if c := s[i]; c < ' ' || c == '"' || c == '\\' || c >= utf8.RuneSelf {
			return i
		}
	}
	return n
}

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

// appendEscaped appends s, of which the first i bytes are plain.
func appendEscaped(dst []byte, s string, i int, exact bool) []byte {
	const hex = "0123456789abcdef"
	copied := 0
	for i < len(s) {
		c := s[i]
		if c >= utf8.RuneSelf {
			if isCommonThreeByteRune(s[i:]) {
				i += 3
				continue
			}
			r, size := utf8.DecodeRuneInString(s[i:])
			switch {
			case size == 1 && !exact:
				dst = append(append(dst, s[copied:i]...), invalidByte()...)
				copied = i + size
			case r == '\u2028' || r == '\u2029':
				dst = append(append(dst, s[copied:i]...), '\\', 'u', '2', '0', '2', hex[r&0xf])
				copied = i + size
			}
			i += size
			continue
		}
		if c >= ' ' && c != '"' && c != '\\' {
			i += plainPrefix(s[i:])
			continue
		}
		dst = append(dst, s[copied:i]...)
		if letter := escapeLetters[c]; letter != 0 {
			dst = append(dst, '\\', letter)
		} else {
			dst = append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
		i++
		copied = i
	}
	return append(dst, s[copied:]...)
}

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
		text, content = utf8.AppendRune(text, r), escape[width:]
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
