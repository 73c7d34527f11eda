package logtest

import (
	"flag"
	"math/rand/v2"
	"testing"
)

var cases = flag.Int("cases", 5000, "inputs for each property test")

// Check runs a property on seeded inputs. The property returns what is wrong with
// its input, or "". A failing input is cut down before it is reported.
func Check(t *testing.T, input func(*rand.Rand) string, property func(string) string) {
	t.Helper()
	const maxFailures = 5
	failures := 0
	for seed := range uint64(max(*cases, 0)) {
		in := input(Rand(seed))
		if property(in) == "" {
			continue
		}
		for size := len(in) / 2; size > 0; size-- {
			for i := 0; i+size <= len(in); i++ {
				if shorter := in[:i] + in[i+size:]; property(shorter) != "" {
					in, i = shorter, i-1
				}
			}
		}
		t.Errorf("seed %d: %q: %s", seed, in, property(in))
		failures++
		if failures == maxFailures {
			return
		}
	}
}

// Fuzz runs a property as a fuzz target.
func Fuzz(f *testing.F, input func(*rand.Rand) string, property func(string) string) {
	f.Helper()
	for seed := range uint64(100) {
		f.Add(input(Rand(seed)))
	}
	f.Fuzz(func(t *testing.T, in string) {
		if wrong := property(in); wrong != "" {
			t.Errorf("%q: %s", in, wrong)
		}
	})
}
