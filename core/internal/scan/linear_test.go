//go:build steps

package scan

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/belay/belay/core/internal/logtest"
)

// A repetition is a head, a unit to repeat and a tail, with NUL between them.
func repetition(r *rand.Rand) string {
	short := func() string {
		text := logtest.Text(r)
		return text[:min(len(text), r.IntN(24))]
	}
	unit := short()
	if r.IntN(2) == 0 {
		unit = logtest.Opening(r)
	}
	return short() + "\x00" + unit + "\x00" + short()
}

func isLinear(in string) string {
	head, rest, _ := strings.Cut(in, "\x00")
	unit, tail, _ := strings.Cut(rest, "\x00")
	if unit == "" || len(in) > 200 {
		return ""
	}
	sc := scanners()[1][1]
	stepsAt := func(size int) int {
		text := head + strings.Repeat(unit, size/len(unit)) + tail
		steps = 0
		sc.Scan("", text, Hit{})
		sc.Append(nil, "", text)
		return steps
	}
	// Reading again from each trigger would square the growth. The margin is for
	// matchers that look back a fixed way, and for a pass more or less in Append.
	if stepsAt(4<<10) <= 5*stepsAt(1<<10) {
		return ""
	}
	if small, large := stepsAt(4<<10), stepsAt(64<<10); large > 4*16*small+1000 {
		return fmt.Sprintf("16 times the size takes %d steps, after %d", large, small)
	}
	return ""
}

func TestTimeIsLinear(t *testing.T) { logtest.Check(t, repetition, isLinear) }
func FuzzTimeIsLinear(f *testing.F) { logtest.Fuzz(f, repetition, isLinear) }

// Each of these opens something that the line never closes.
func TestUnclosedValuesAreLinear(t *testing.T) {
	for _, unit := range []string{"tokens: {a", "pwd:/a", `pwd:'C:\`, `{"token":[`, "token=f(", "a://b:c", "<token>", "curl -u ", `"`, `\`, "%25",
		`\"> name=pin`, `name=pin \"`, `name=pin \'`, "AUTH a b (", "AUTH a b '", `\'kty `} {
		if wrong := isLinear("\x00" + unit); wrong != "" {
			t.Errorf("%q: %s", unit, wrong)
		}
	}
}

// Each name has a label of its own, so each walk comes to the one quote, which has no partner.
func TestASearchThatFindsNoQuoteUsesUpTheAllowance(t *testing.T) {
	var names strings.Builder
	for i := range 100 {
		fmt.Fprintf(&names, "a%d_name=pin ", i)
	}
	text := names.String() + "' ) " + strings.Repeat("a", 1<<20)
	sc := scanners()[1][1]
	sc.Scan("", text, Hit{})
	if sc.allowance >= 0 {
		t.Errorf("%d bytes of the allowance are left", sc.allowance)
	}
}

// printedRepetition repeats a random part of what a library prints.
func printedRepetition(r *rand.Rand) string {
	text := logtest.Printed(r)
	text = text[:min(len(text), 190)]
	from := r.IntN(len(text) + 1)
	to := from + r.IntN(len(text)-from+1)
	return text[:from] + "\x00" + text[from:to] + "\x00" + text[to:]
}

// fragments are what starts a matcher or a reader, and what opens or closes a value.
var fragments = []string{
	"name=pin", `"name":`, "kind: Secret", "password", "token", "phone", "Cookie", "密码", "AUTH ", "auth ", "setuser ",
	"curl ", "-u ", "--", "IDENTIFIED BY ", "INSERT INTO t ", "VALUES ", " IN ", "Key (", "a://", "@tcp(", "Bearer ",
	"-----BEGIN PRIVATE KEY-----", "value ", " for ", " -> ", " changed from ", "<<EOT", "map[", "/*", "$$", "%22",
	`"`, "'", `\"`, `\'`, `\n`, "\n", " ", " ", "a ", "=", " = ", ":", ": ", ",", "(", ")", "[", "]", "{", "}", "<", ">",
}

// mixedRepetition repeats fragments of different syntaxes, which no library prints together.
func mixedRepetition(r *rand.Rand) string {
	some := func(n int) string {
		var text strings.Builder
		for range n {
			text.WriteString(fragments[r.IntN(len(fragments))])
		}
		return text.String()
	}
	return some(r.IntN(3)) + "\x00" + some(2+r.IntN(4)) + "\x00" + some(r.IntN(2))
}

func TestMixedSyntaxesAreLinear(t *testing.T) { logtest.Check(t, mixedRepetition, isLinear) }

func TestReadersAreLinear(t *testing.T) { logtest.Check(t, printedRepetition, isLinear) }
func FuzzReadersAreLinear(f *testing.F) { logtest.Fuzz(f, printedRepetition, isLinear) }
