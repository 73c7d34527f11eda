package redacttests

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
)

// sample is one line of redact.jsonl or printed.jsonl.
type sample struct {
	ID, Input, Want string
	Secret, Keep    []string
}

func samples(t *testing.T) []sample {
	t.Helper()
	dir := os.Getenv("BELAY_CORPUS")
	if dir == "" {
		t.Skip("BELAY_CORPUS does not name a folder with redact.jsonl and printed.jsonl")
	}
	return append(readSamples(t, filepath.Join(dir, "redact.jsonl")), readSamples(t, filepath.Join(dir, "printed.jsonl"))...)
}

func readSamples(t *testing.T, name string) (list []sample) {
	t.Helper()
	data, err := os.ReadFile(name) //nolint:gosec // Whoever runs the test chooses it.
	if err != nil {
		t.Fatal(err)
	}
	for line := range bytes.Lines(data) {
		var s sample
		if err := json.Unmarshal(line, &s); err != nil {
			t.Fatal(err)
		}
		list = append(list, s)
	}
	return list
}

func (s sample) check(t *testing.T, how, got string) {
	t.Helper()
	ok := (s.Want == "" || got == s.Want) && (len(s.Secret) > 0 || got == s.Input) && (!json.Valid([]byte(s.Input)) || json.Valid([]byte(got)))
	for _, text := range s.Secret {
		ok = ok && !strings.Contains(got, text)
	}
	for _, text := range s.Keep {
		ok = ok && strings.Contains(got, text)
	}
	if !ok {
		t.Errorf("%s through %s gives %q", s.ID, how, got)
	}
}

func TestCorpusThroughTheLibrary(t *testing.T) {
	for _, s := range samples(t) {
		s.check(t, "String", redact.Default().String(s.Input))

		var out strings.Builder
		w := redact.NewWriter(&out, nil)
		if _, err := io.WriteString(w, s.Input); err != nil || w.Flush() != nil {
			t.Fatal(err)
		}
		s.check(t, "the Writer", out.String())

		for _, l := range loggers {
			if !l.json {
				continue
			}
			var record struct{ Msg, Detail string }
			if err := json.Unmarshal([]byte(l.output(s.Input, "detail", s.Input)), &record); err != nil {
				t.Errorf("%s through %s: %v", s.ID, l.name, err)
			}
			s.check(t, l.name+", as the message", record.Msg)
			s.check(t, l.name+", as a field", record.Detail)
		}
	}
}

func TestCorpusThroughTheCommand(t *testing.T) {
	list, belay := samples(t), filepath.Join(t.TempDir(), "belay.exe")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../../cmd/belay", "-o", belay).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for _, s := range list {
		cmd := exec.CommandContext(t.Context(), belay, "redact")
		cmd.Stdin = strings.NewReader(s.Input)
		out, err := cmd.Output()
		if err != nil {
			t.Fatal(err)
		}
		s.check(t, "the command", string(out))
	}
}
