package librarytests

import (
	"encoding/json"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
)

// Each planted secret begins with head and ends with tail, so that a mask which
// covers only a part of it is noticed.
const head, tail = "Kq7xR2", "Wm4zT9"

// secrets have the characters that make each syntax quote, escape or fold a value.
var secrets = []string{
	head + tail,
	head + " and " + tail,
	head + `'` + tail,
	head + `"` + tail,
	head + `\` + tail,
	head + `,(` + tail,
	head + `)}]` + tail,
	head + `/?#` + tail,
	head + `:@&=%` + tail,
	head + "中文" + tail,
	head + strings.Repeat(" lorem ipsum", 12) + " " + tail,
}

// harmless is planted beside the secrets, and must stay readable.
const harmless = "lovelace"

func shows(text string) bool { return strings.Contains(text, head) || strings.Contains(text, tail) }

// masksAsRecord checks a text that reaches the redactor whole: through String, as
// a logger's message, and inside a string of a line of JSON or logfmt.
func masksAsRecord(t *testing.T, text string) {
	t.Helper()
	if !shows(text) {
		t.Fatalf("the library printed no secret, so nothing is tested: %s", text)
	}
	var jsonLine, textLine strings.Builder
	slog.New(slog.NewJSONHandler(redact.NewWriter(&jsonLine, nil), nil)).Info(text)
	slog.New(slog.NewTextHandler(redact.NewWriter(&textLine, nil), nil)).Info("failed", "detail", text)
	if !json.Valid([]byte(jsonLine.String())) {
		t.Errorf("this is not JSON: %s", &jsonLine)
	}
	for _, got := range []string{redact.Default().String(text), jsonLine.String(), textLine.String()} {
		if !verify(t, text, got) {
			return
		}
	}
}

// masks is masksAsRecord, and also checks the text line by line through the
// Writer, as it is and with the prefix that Docker Compose adds.
func masks(t *testing.T, text string) {
	t.Helper()
	masksAsRecord(t, text)
	for _, prefix := range []string{"", "api-1  | "} {
		var out strings.Builder
		w := redact.NewWriter(&out, nil)
		for line := range strings.Lines(text + "\n") {
			if _, err := io.WriteString(w, prefix+line); err != nil {
				t.Fatal(err)
			}
		}
		if err := w.Flush(); err != nil {
			t.Fatal(err)
		}
		if !verify(t, text, out.String()) {
			return
		}
	}
}

func verify(t *testing.T, text, got string) bool {
	t.Helper()
	switch {
	case shows(got):
		t.Errorf("a secret survives:\n%s", got)
	case strings.Count(got, harmless) != strings.Count(text, harmless):
		t.Errorf("too much is masked:\n%s", got)
	default:
		return true
	}
	return false
}

// masksEach checks those of the texts that show a secret, of which there must be one.
func masksEach(t *testing.T, texts []string) {
	t.Helper()
	found := false
	for _, text := range texts {
		if shows(text) {
			found = true
			masks(t, text)
		}
	}
	if !found {
		t.Errorf("the library printed no secret, so nothing is tested: %q", texts)
	}
}

// records collects what a logger writes.
type records []string

func (r *records) Write(p []byte) (int, error) {
	*r = append(*r, strings.TrimSuffix(string(p), "\n"))
	return len(p), nil
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
