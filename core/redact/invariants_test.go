package redact_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/belay/belay/core/internal/logtest"
	"github.com/belay/belay/core/redact"
)

// The first invariant, on the prefilter, and the last, on linear time, need the
// scanner's insides and are tested in its package.

func must(opts ...redact.Option) *redact.Redactor {
	r, err := redact.New(opts...)
	if err != nil {
		panic(err)
	}
	return r
}

// redactors returns the default configuration and others far from it.
var redactors = sync.OnceValue(func() []*redact.Redactor {
	everything := must(redact.WithDetectors(redact.Detectors()...), redact.WithPattern("employee", `EMP-\d{6}`), redact.WithMask("***"))
	for _, value := range []string{logtest.Known, "3812345678"} {
		if err := everything.AddSecret(value); err != nil {
			panic(err)
		}
	}
	return []*redact.Redactor{must(), everything, must(redact.WithPseudonyms([]byte("sixteen byte key")))}
})

func forEachRedactor(property func(*redact.Redactor, string) string) func(string) string {
	return func(in string) string {
		for i, r := range redactors() {
			if wrong := property(r, in); wrong != "" {
				return fmt.Sprintf("redactor %d: %s", i, wrong)
			}
		}
		return ""
	}
}

var idempotent = forEachRedactor(func(r *redact.Redactor, in string) string {
	once := r.String(in)
	if twice := r.String(once); twice != once {
		return fmt.Sprintf("once is %q, twice is %q", once, twice)
	}
	if appended := string(r.Append([]byte("x"), []byte(in))); appended != "x"+once {
		return fmt.Sprintf("String gives %q, Append gives %q", once, appended)
	}
	return ""
})

func TestTwiceEqualsOnce(t *testing.T) { logtest.Check(t, logtest.Any, idempotent) }
func FuzzTwiceEqualsOnce(f *testing.F) { logtest.Fuzz(f, logtest.Any, idempotent) }

var staysJSON = forEachRedactor(func(r *redact.Redactor, in string) string {
	if !json.Valid([]byte(in)) || !strings.ContainsAny(in, `{["`) {
		return ""
	}
	for name, out := range map[string]string{"String": r.String(in), "the Writer": written(r, in)} {
		var value any
		dec := json.NewDecoder(strings.NewReader(out))
		dec.UseNumber()
		if !json.Valid([]byte(out)) || dec.Decode(&value) != nil {
			return fmt.Sprintf("%s gives %q, which is not JSON", name, out)
		}
		if r == redactors()[0] && !passwordsMasked(value) {
			return fmt.Sprintf("%s gives %q, which shows a password", name, out)
		}
	}
	return ""
})

func passwordsMasked(value any) bool {
	switch v := value.(type) {
	case []any:
		for _, element := range v {
			if !passwordsMasked(element) {
				return false
			}
		}
	case map[string]any:
		for key, member := range v {
			text, _ := member.(string)
			masked := member == nil || member == true || member == false || member == "" || text == "[REDACTED]" || strings.HasPrefix(text, "****")
			if key == "password" && !masked || !passwordsMasked(member) {
				return false
			}
		}
	}
	return true
}

func TestPrintedTwiceEqualsOnce(t *testing.T) { logtest.Check(t, logtest.Printed, idempotent) }
func FuzzPrintedTwiceEqualsOnce(f *testing.F) { logtest.Fuzz(f, logtest.Printed, idempotent) }

func TestPrintedJSONStaysJSON(t *testing.T) { logtest.Check(t, logtest.PrintedJSON, staysJSON) }
func FuzzPrintedJSONStaysJSON(f *testing.F) { logtest.Fuzz(f, logtest.PrintedJSON, staysJSON) }

func TestJSONStaysJSON(t *testing.T) { logtest.Check(t, logtest.JSON, staysJSON) }
func FuzzJSONStaysJSON(f *testing.F) { logtest.Fuzz(f, logtest.JSON, staysJSON) }

// cleanIsFree holds for any record in which no detector fires.
var cleanIsFree = func() func(string) string {
	fired := false
	r := must(redact.WithHook(func(redact.Detector) { fired = true }))
	w := redact.NewWriter(io.Discard, r)
	return func(in string) string {
		fired = false
		out := r.String(in)
		if fired {
			return ""
		}
		if out != in {
			return fmt.Sprintf("nothing fired, yet it became %q", out)
		}
		const pooled = 8 << 10 // Memory for much longer records is not kept.
		if raceEnabled || len(in) > pooled {
			return ""
		}
		record := []byte(in + "\n.\n")
		buf := make([]byte, 0, len(record))
		if n := testing.AllocsPerRun(2, func() { r.String(in); r.Append(buf, record[:len(in)]); _, _ = w.Write(record) }); n != 0 {
			return fmt.Sprintf("%v allocations", n)
		}
		return ""
	}
}()

func TestPrintedCleanIsFree(t *testing.T) { logtest.Check(t, logtest.Printed, cleanIsFree) }

func TestCleanIsFree(t *testing.T) { logtest.Check(t, logtest.Any, cleanIsFree) }
func FuzzCleanIsFree(f *testing.F) { logtest.Fuzz(f, logtest.Any, cleanIsFree) }

// written returns the Writer's output for the parts, or for one.
func written(r *redact.Redactor, parts ...string) string {
	var out bytes.Buffer
	w := redact.NewWriter(&out, r)
	for _, part := range parts {
		if n, err := w.Write([]byte(part)); n != len(part) || err != nil {
			panic(fmt.Sprint("Write returned ", n, err))
		}
	}
	if err := w.Flush(); err != nil {
		panic(err)
	}
	return out.String()
}

func cutAtRandom(r *rand.Rand, s string, longest int) (parts []string) {
	for s != "" {
		n := min(len(s), r.IntN(longest+1))
		parts, s = append(parts, s[:n]), s[n:]
	}
	return parts
}

var cutsDoNotMatter = forEachRedactor(func(r *redact.Redactor, in string) string {
	whole := written(r, in)
	random := logtest.Rand(uint64(crc32.ChecksumIEEE([]byte(in))))
	for _, parts := range [][]string{cutAtRandom(random, in, 1), cutAtRandom(random, in, 40), strings.SplitAfter(in, "\n")} {
		if out := written(r, parts...); out != whole {
			return fmt.Sprintf("one write gives %q, and %q give %q", whole, parts, out)
		}
	}
	return ""
})

func lines(r *rand.Rand) string { return logtest.Any(r) + "\n" + logtest.Any(r) + "\n" }

func TestPrintedCutsDoNotMatter(t *testing.T) { logtest.Check(t, logtest.Printed, cutsDoNotMatter) }
func FuzzPrintedCutsDoNotMatter(f *testing.F) { logtest.Fuzz(f, logtest.Printed, cutsDoNotMatter) }

func TestCutsDoNotMatter(t *testing.T) { logtest.Check(t, lines, cutsDoNotMatter) }
func FuzzCutsDoNotMatter(f *testing.F) { logtest.Fuzz(f, lines, cutsDoNotMatter) }
