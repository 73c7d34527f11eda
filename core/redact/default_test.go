package redact_test

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/belay/belay/core/redact"
)

// setDefault makes a new redactor the default until the test ends.
func setDefault(t *testing.T, opts ...redact.Option) *redact.Redactor {
	t.Helper()
	r, err := redact.New(opts...)
	if err != nil {
		t.Fatal(err)
	}
	redact.SetDefault(r)
	t.Cleanup(func() { redact.SetDefault(nil) })
	return r
}

func TestSetDefaultReachesWhatWasMadeEarlier(t *testing.T) {
	var out, explicitOut bytes.Buffer
	var byDefault *redact.Redactor
	log := slog.New(byDefault.Handler(slog.NewJSONHandler(&out, nil))).With("voucher", "bound1").WithGroup("g")
	explicit := slog.New(redact.Default().Handler(slog.NewJSONHandler(&explicitOut, nil)))
	w := redact.NewWriter(&out, nil)
	_, _ = io.WriteString(w, "voucher=")

	r := setDefault(t, redact.WithKeys("voucher"))
	log.Info("m", "voucher", "given2")
	log.With("voucher", "later3").Info("m")
	_, _ = io.WriteString(w, "line4\n")
	out.WriteString(byDefault.String("voucher=text5"))
	if got := out.String(); strings.Count(got, "[REDACTED]") != 6 || redact.Default() != r {
		t.Errorf("got %s", got)
	}
	explicit.Info("m", "voucher", "kept")
	if !strings.Contains(explicitOut.String(), "kept") {
		t.Errorf("a handler with its own redactor changed: %s", &explicitOut)
	}

	redact.SetDefault(nil)
	log.Info("m", "voucher", "shown")
	if !strings.Contains(out.String(), "shown") {
		t.Errorf("SetDefault(nil) had no effect: %s", &out)
	}
}

func TestSetDefaultKeepsKnownSecrets(t *testing.T) {
	const known = "quince7204Lw"
	if err := setDefault(t).AddSecret(known); err != nil {
		t.Fatal(err)
	}
	setDefault(t)
	if got := redact.Default().String(known); got != "[REDACTED]" {
		t.Errorf("got %q", got)
	}
}

// file notes the calls that it gets.
type file struct {
	calls []string
	err   error
}

func (f *file) Write(p []byte) (int, error) {
	f.calls = append(f.calls, string(p))
	return len(p), nil
}

func (f *file) Sync() error {
	f.calls = append(f.calls, "Sync")
	return f.err
}

func (f *file) Close() error {
	f.calls = append(f.calls, "Close")
	return f.err
}

func TestTheWriterPassesOnSyncAndClose(t *testing.T) {
	f := &file{err: io.ErrClosedPipe}
	w := redact.NewWriter(f, nil)
	_, _ = io.WriteString(w, "token=k9")
	syncErr := w.Sync()
	_, _ = io.WriteString(w, "pin=1234")
	closeErr := w.Close()
	if got := strings.Join(f.calls, " "); got != "token=[REDACTED] Sync pin=[REDACTED] Close" {
		t.Errorf("got %q", got)
	}
	if !errors.Is(syncErr, f.err) || !errors.Is(closeErr, f.err) {
		t.Errorf("got the errors %v and %v", syncErr, closeErr)
	}

	var out bytes.Buffer
	w = redact.NewWriter(bufio.NewWriter(&out), nil)
	_, _ = io.WriteString(w, "done\n")
	if err := w.Sync(); err != nil || out.String() != "done\n" {
		t.Errorf("a buffer was not flushed: %q, %v", &out, err)
	}
}
