package redact_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"github.com/belay/belay/core/internal/logtest"
	"github.com/belay/belay/core/redact"
)

const mib = 1 << 20

func TestWriterHoldsBackOnlyAnUnfinishedLine(t *testing.T) {
	var out bytes.Buffer
	w := redact.NewWriter(&out, nil)
	_, _ = io.WriteString(w, "one\ntoken=k9")
	if out.String() != "one\n" {
		t.Fatalf("got %q", &out)
	}
	_, _ = io.WriteString(w, "Zq2x")
	if err := w.Flush(); err != nil || out.String() != "one\ntoken=[REDACTED]" {
		t.Fatalf("got %q, %v", &out, err)
	}
	out.Reset()
	for n := 0; n < 4*mib; n += 4096 {
		_, _ = io.WriteString(w, strings.Repeat("abc ", 1024))
		if held := n + 4096 - out.Len(); held > mib {
			t.Fatalf("it holds %d bytes", held)
		}
	}
}

func TestWriterMasksThroughoutALongLine(t *testing.T) {
	for name, line := range map[string]string{
		"fields":           `[` + strings.Repeat(`{"user":"ada","token":"k9Zq 2x"},`, 3*mib/33) + `1]`,
		"inside a string":  `{"body":"` + strings.Repeat(`{\"user\":\"ada\",\"token\":\"k9Zq 2x\"} `, 3*mib/41) + `"}`,
		"text":             strings.Repeat("user=ada token=k9Zq2x ", 3*mib/22),
		"across the limit": strings.Repeat("a", mib-8) + " token=k9Zq2x end",
	} {
		got := written(nil, line+"\nnext\n")
		if want := redact.Default().String(line) + "\nnext\n"; got != want || strings.Contains(got, "k9Zq") {
			t.Errorf("%s: the Writer's %d bytes differ from String's %d", name, len(got), len(want))
		}
		if cut := written(nil, cutAtRandom(logtest.Rand(1), line+"\nnext\n", 100_000)...); cut != got {
			t.Errorf("%s: the output depends on the cuts", name)
		}
	}
	if got := written(nil, `token="`+strings.Repeat("k9Zq ", mib)+"\"\nnext\n"); strings.Contains(got, "k9Zq") || !strings.HasSuffix(got, "\nnext\n") {
		t.Errorf("a secret longer than the limit gives %.80q", got)
	}
}

func TestWriterIsSafeForConcurrentUse(t *testing.T) {
	var out bytes.Buffer
	w := redact.NewWriter(&out, nil)
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			logger := log.New(w, "", 0)
			for range 100 {
				logger.Printf(`{"token":%q}`, "k9Zq2x")
			}
		})
	}
	wg.Wait()
	if out.String() != strings.Repeat(`{"token":"[REDACTED]"}`+"\n", 800) {
		t.Errorf("got %.200s", &out)
	}
}

func failingWriter(err error) io.Writer {
	r, w := io.Pipe()
	r.CloseWithError(err)
	return w
}

func TestErrorsAreReported(t *testing.T) {
	broken := errors.New("broken")
	if _, err := redact.NewWriter(failingWriter(broken), nil).Write([]byte("a\n")); !errors.Is(err, broken) {
		t.Errorf("Write returned %v", err)
	}
	if err := redact.Default().Copy(failingWriter(broken), strings.NewReader(strings.Repeat("a\n", 4*mib))); !errors.Is(err, broken) {
		t.Errorf("Copy returned %v", err)
	}
	var out strings.Builder
	err := redact.Default().Copy(&out, io.MultiReader(strings.NewReader("a\ntoken=k9"), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) || out.String() != "a\ntoken=[REDACTED]" {
		t.Errorf("Copy wrote %q and returned %v", &out, err)
	}
}

// inParts returns one part for each read.
func inParts(parts []string) io.Reader {
	var readers []io.Reader
	for _, part := range parts {
		readers = append(readers, strings.NewReader(part))
	}
	return io.MultiReader(readers...)
}

func TestCopyEqualsTheWriter(t *testing.T) {
	random := logtest.Rand(1)
	var b strings.Builder
	for range 3000 {
		pretty, _ := json.MarshalIndent(json.RawMessage(logtest.JSON(random)), "", " ")
		b.WriteString(lines(random) + string(pretty) + "\n")
	}
	in := b.String() + strings.Repeat("token=k9Zq2x ", mib/10) + "\nlast token=k9Zq2x"
	want := written(nil, in)
	for _, longest := range []int{200, 5000, mib} {
		var out strings.Builder
		if err := redact.Default().Copy(&out, inParts(cutAtRandom(random, in, longest))); err != nil || out.String() != want {
			t.Errorf("with reads of up to %d bytes the output differs; error %v", longest, err)
		}
	}
}

func TestFindCountsLines(t *testing.T) {
	in := "token=k9Zq2x\n" + strings.Repeat("clean\n", 100_000) + strings.Repeat("long ", mib/2) + "token=k9Zq2x\n\npin=1 redis://:k9Zq2x@cache"
	var got []redact.Finding
	err := redact.Default().Find(strings.NewReader(in), func(f redact.Finding) error {
		got = append(got, f)
		return nil
	})
	want := []redact.Finding{{Line: 1, Detector: "key"}, {Line: 100_002, Detector: "key"}, {Line: 100_004, Detector: "key"}, {Line: 100_004, Detector: "url"}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}
