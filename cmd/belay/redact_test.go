package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"unicode/utf16"
)

const (
	dirtyLog = "started\nlogin password=k9Zq2x\ndial postgres://app:x7Wv4m@db/main\n"
	cleanLog = "started\nlogin password=[REDACTED]\ndial postgres://app:[REDACTED]@db/main\n"
)

// invoke runs the command as a user would.
func invoke(t *testing.T, stdin io.Reader, stdout io.Writer, args ...string) (stderr string, status int) {
	t.Helper()
	var errOut strings.Builder
	cmd := rootCommand()
	cmd.SetArgs(args)
	cmd.SetIn(stdin)
	cmd.SetOut(stdout)
	cmd.SetErr(&errOut)
	status = run(t.Context(), cmd)
	return errOut.String(), status
}

func gzipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func littleEndian(text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		b = append(b, byte(unit), byte(unit>>8))
	}
	return string(b)
}

func TestRedact(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"a.log": dirtyLog, "b.gz": gzipped(dirtyLog), "clean.log": cleanLog} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		name, args, stdin string
		stdout, stderr    string
		status            int
	}{
		{name: "standard input", stdin: dirtyLog, stdout: cleanLog},
		{name: "nothing"},
		{name: "files in order", args: "a.log - b.gz", stdin: "middle\n", stdout: cleanLog + "middle\n" + cleanLog},
		{name: "joined gzip members", stdin: gzipped(dirtyLog) + gzipped(dirtyLog), stdout: cleanLog + cleanLog},
		{name: "UTF-16", stdin: littleEndian(dirtyLog), stdout: cleanLog},
		{name: "not UTF-8", stdin: "\xff\xfe caf\xe9 \x00 token=k9Zq2x\r\n\x80", stdout: "\xff\xfe caf\xe9 \x00 token=[REDACTED]\r\n\x80"},
		{name: "no final newline", stdin: "token=k9Zq2x", stdout: "token=[REDACTED]"},
		{name: "check", args: "--check a.log clean.log b.gz", stdout: "a.log:2: key\na.log:3: url\nb.gz:2: key\nb.gz:3: url\n", status: 1},
		{name: "check of a clean log", args: "--check clean.log"},
		{name: "JSON", args: "--json", stdin: "token=k9Zq2x", stdout: `{"file":"-","line":1,"detector":"key"}` + "\n", status: 1},
		{
			name: "options", args: `--key pan --exempt-key token --pattern staff=EMP-\d+ --enable Email --disable url --mask ###`,
			stdin: "pan=1 token=t EMP-12 ada@example.com redis://:pw@cache", stdout: "pan=### token=t ### ### redis://:pw@cache",
		},
		{name: "a missing file stops no other", args: "gone.log a.log", stdout: cleanLog, stderr: "gone.log: ", status: 2},
		{name: "an error outranks a finding", args: "--check gone.log -", stdin: "token=k9Zq2x", stdout: "-:1: key\n", stderr: "gone.log: ", status: 2},
		{name: "a forged name", args: "gone\nb.log:1:", stderr: `"gone\nb.log:1:"`, status: 2},
		{name: "cut gzip", stdin: strings.TrimRight(gzipped(dirtyLog), "\x00"), stdout: cleanLog, stderr: "unexpected EOF", status: 2},
		{name: "zstd", args: "--check", stdin: "\x28\xb5\x2f\xfd....", stderr: "packed with zstd", status: 2},
		{name: "unknown detector", args: "--disable nope", stderr: `"nope"; the choices are`, status: 2},
		{name: "unnamed pattern", args: "--pattern EMP", stderr: "name=regexp", status: 2},
		{name: "unknown flag", args: "--nope", stderr: "see belay redact --help", status: 2},
	} {
		t.Run(c.name, func(t *testing.T) {
			var stdout strings.Builder
			args := strings.FieldsFunc("redact "+c.args, func(r rune) bool { return r == ' ' })
			stderr, status := invoke(t, strings.NewReader(c.stdin), &stdout, args...)
			if stdout.String() != c.stdout || status != c.status || !strings.Contains(stderr, c.stderr) || c.stderr == "" && stderr != "" {
				t.Errorf("got status %d, stdout %q, stderr %q\nwant status %d, stdout %q, stderr with %q", status, &stdout, stderr, c.status, c.stdout, c.stderr)
			}
		})
	}
}

func TestRedactPassesOnEachLineAtOnce(t *testing.T) {
	stdin, feed := io.Pipe()
	result, stdout := io.Pipe()
	done := make(chan int)
	go func() {
		_, status := invoke(t, stdin, stdout, "redact")
		done <- status
	}()
	lines := bufio.NewReader(result)
	for _, c := range [][2]string{{"B\n", "B\n"}, {"token=k9Zq2x\nhalf", "token=[REDACTED]\n"}, {" a line\n", "half a line\n"}} {
		go func() { _, _ = io.WriteString(feed, c[0]) }()
		if line, err := lines.ReadString('\n'); line != c[1] || err != nil {
			t.Fatalf("got %q, %v; want %q", line, err, c[1])
		}
	}
	feed.Close()
	if <-done != 0 {
		t.Error("the status is not 0")
	}
}

func TestRedactRefusesToAppendToItsInput(t *testing.T) {
	log, err := os.CreateTemp(t.TempDir(), "")
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	if stderr, status := invoke(t, nil, log, "redact", log.Name()); status != 2 || !strings.Contains(stderr, "also the output") {
		t.Errorf("got status %d and %q", status, stderr)
	}
}

func TestRedactStopsWhenTheOutputFails(t *testing.T) {
	closed, stdout := io.Pipe()
	closed.CloseWithError(errors.New("disk full"))
	if stderr, status := invoke(t, strings.NewReader(dirtyLog), stdout, "redact", "-", "gone.log"); status != 2 || stderr != "belay: disk full\n" {
		t.Errorf("got status %d and %q", status, stderr)
	}
}

func TestVersionHelpAndCompletion(t *testing.T) {
	for args, want := range map[string]string{
		"--version": "belay version", "redact --help": "--check", "completion bash": "__start_belay", "__complete redact --disable v": "vendor-token",
	} {
		var stdout strings.Builder
		if _, status := invoke(t, nil, &stdout, strings.Fields(args)...); status != 0 || !strings.Contains(stdout.String(), want) {
			t.Errorf("belay %s: status %d, and no %q in %q", args, status, want, &stdout)
		}
	}
}
