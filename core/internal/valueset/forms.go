package valueset

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The limits on a value's length in bytes, without the white space around it.
const (
	MinLen = 8
	MaxLen = 64 << 10
)

// ErrTooShort means that masking a value would also mask ordinary text.
var ErrTooShort = fmt.Errorf("value has no line of %d bytes or more, so it would match ordinary text", MinLen)

// forms returns the texts that give value away. Most escapes and percent-encoding
// are not among them, because the scanner undoes those before it searches.
func forms(value string) ([]string, error) {
	trimmed := strings.TrimSpace(value)
	if len(trimmed) > MaxLen {
		return nil, errors.New("value is longer than 64 KiB")
	}
	var list []string
	for line := range strings.Lines(trimmed) {
		line = strings.TrimSpace(line)
		armour := strings.HasPrefix(line, "-----BEGIN ") || strings.HasPrefix(line, "-----END ")
		if len(line) >= MinLen && (!armour || line == trimmed) {
			list = appendSpellings(list, line)
		}
	}
	if len(list) == 0 {
		return nil, ErrTooShort
	}
	list = appendSpellings(list, trimmed)
	for skip := range 3 {
		// Base64 spells a text in one of three ways, by its offset. Only the
		// characters that depend on no neighbour are the same every time.
		padded := append(make([]byte, skip, skip+len(trimmed)), trimmed...)
		from, to := (skip*8+5)/6, len(padded)*8/6
		for _, enc := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			list = append(list, enc.EncodeToString(padded)[from:to])
		}
	}
	slices.Sort(list)
	return slices.Compact(list), nil
}

// commonEscapes are the escapes that the scanner does not stop to undo, because
// nearly every line of JSON has them.
var commonEscapes = strings.NewReplacer(`"`, `\"`, "\n", `\n`, "\t", `\t`, "\r", `\r`)

// appendSpellings adds text as it is, as a form posts it with + for spaces, and
// as a quoted string holds it.
func appendSpellings(list []string, text string) []string {
	list = append(list, text)
	if !strings.ContainsAny(text, " \"\n\t\r") {
		return list
	}
	if strings.Contains(text, " ") {
		list = append(list, strings.ReplaceAll(text, " ", "+"))
	}
	if escaped := commonEscapes.Replace(text); escaped != text {
		list = append(list, escaped)
	}
	return list
}
