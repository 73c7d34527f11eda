package valueset

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/belay/belay/core/internal/logtest"
)

func randomText(r *rand.Rand, n int) string {
	text := make([]byte, n)
	for i := range text {
		text[i] = logtest.Alnum[r.IntN(len(logtest.Alnum))]
	}
	return string(text)
}

// The strides depend on the shortest value, so values of every length are added,
// longest first, and each is looked for at every distance from both ends.
func TestAValueIsFoundAtEveryOffset(t *testing.T) {
	r := logtest.Rand(1)
	var set Set
	var few *Few
	var values []string
	for length := 40; length >= MinLen; length-- {
		value := randomText(r, length)
		if err := set.Add(value); err != nil {
			t.Fatal(err)
		}
		few, values = few.With(value), append(values, value)
		for _, value := range []string{value, values[0], values[r.IntN(len(values))]} {
			for before := range 30 {
				text := strings.Repeat(" ", before) + value + strings.Repeat(" ", r.IntN(3))
				want := Span{before, before + len(value)}
				inSet, inFew := set.Append(nil, text), few.Append(nil, text)
				if !set.In(text) || !few.In(text) || len(inSet) != 1 || inSet[0] != want || len(inFew) != 1 || inFew[0] != want {
					t.Fatalf("with values down to %d bytes, %q gives %v and %v", length, text, inSet, inFew)
				}
				if cut := text[:want.End-1]; set.In(cut) || few.In(cut) {
					t.Fatalf("%q was taken for a value", cut)
				}
			}
		}
	}
}

func TestAUnionLearnsWhatEitherSetDoes(t *testing.T) {
	first, second := (*Few)(nil).With("firstValue").Open(), (*Few)(nil).With("secondValue").Open()
	union := first.Union(second)
	second.Learn("laterValue")
	if !union.In("firstValue") || !union.In("secondValue") || !union.In("laterValue") || first.In("laterValue") {
		t.Error("the union does not have the values of both sets, or one set has the other's")
	}
	if union.Union(first) != union {
		t.Error("a union that adds nothing made a new set")
	}
}
