package scan

import (
	"fmt"
	"sync"
	"testing"

	"github.com/belay/belay/core/internal/logtest"
)

// scanners returns, for the default detectors and for all, a scanner with no
// prefilter, one with the machine's best, and one with the portable form.
var scanners = sync.OnceValue(func() (list [][3]*Scanner) {
	for _, on := range []Detectors{Defaults(), ^Detectors(0)} {
		var trio [3]*Scanner
		for i := range trio {
			cfg := DefaultConfig()
			cfg.On, cfg.Keys = on, []string{"ключ", "pan"}
			e, err := New(cfg)
			if err != nil {
				panic(err)
			}
			trio[i] = &Scanner{Engine: e, everywhere: i == 0}
		}
		trio[2].filter = trio[2].filter.Portable()
		list = append(list, trio)
	}
	return list
})

func prefilterChangesNothing(in string) string {
	for _, trio := range scanners() {
		var out [3]string
		for i, sc := range trio {
			sc.Scan("", in, Hit{})
			out[i] = string(sc.Append(nil, "", in))
		}
		if out[0] != out[1] || out[0] != out[2] {
			return fmt.Sprintf("no prefilter gives %q, the best %q, the portable %q", out[0], out[1], out[2])
		}
	}
	return ""
}

func TestPrefilterChangesNothing(t *testing.T) {
	logtest.Check(t, logtest.Any, prefilterChangesNothing)
}
func FuzzPrefilterChangesNothing(f *testing.F) { logtest.Fuzz(f, logtest.Any, prefilterChangesNothing) }

func TestPrefilterChangesNothingPrinted(t *testing.T) {
	logtest.Check(t, logtest.Printed, prefilterChangesNothing)
}

func FuzzPrefilterChangesNothingPrinted(f *testing.F) {
	logtest.Fuzz(f, logtest.Printed, prefilterChangesNothing)
}
