package logtest

import (
	"math/rand/v2"
	"strings"
)

// Awkward returns a short string that holds no secret, and has the bytes that an
// encoder must escape or replace.
func Awkward(r *rand.Rand) string {
	pieces := []string{"a", "plain text ", "0", `"`, `\`, "\n", "\t", "\x00", "\x1f", "\x7f", "<&>", "é", "订单", "\u2028", "\ufffd", "😀", "\xff", "\xe8\xae", "%"}
	var text strings.Builder
	for range r.IntN(8) {
		text.WriteString(pick(r, pieces))
	}
	return text.String()
}
