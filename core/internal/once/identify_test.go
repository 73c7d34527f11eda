package once

import (
	"strconv"
	"strings"
	"testing"
)

// FuzzKeyHeader checks that a key is printable, and survives quoting. For printable
// ASCII, Go's quoting is that of RFC 9651.
func FuzzKeyHeader(f *testing.F) {
	for _, value := range []string{`bare`, `"a \"b\" \\"`, `"a";p=1`, `"a`, `"\`, "a\x00", `"é"`} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		key, ok := parseKeyHeader(value)
		if !ok {
			return
		}
		again, ok := parseKeyHeader(strconv.Quote(key))
		if !ok || again != key || strings.ContainsFunc(key, func(c rune) bool { return c < ' ' || c > '~' }) {
			t.Errorf("%q gave %q, and that quoted gave %q, %v", value, key, again, ok)
		}
	})
}
