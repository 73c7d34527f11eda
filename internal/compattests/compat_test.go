package compattests

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belay/belay/internal/testenv"
)

// wantFromReader is what the second instance must print, whichever release the first was.
func wantFromReader() string {
	var want strings.Builder
	for _, store := range []string{"sql", "redis"} {
		for name := range strings.FieldsSeq("json form multipart binary caller service encrypted ignored-field key-from-field key-from-fingerprint") {
			fmt.Fprintf(&want, `%s %s: 201 ["</a>" "</b>"] "by the writer\xff"`+"\n", store, name)
		}
		fmt.Fprintf(&want, "%s changed: 422\n", store)
		fmt.Fprintf(&want, `%s failed: 201 ["</a>" "</b>"] "by the reader\xff"`+"\n", store)
		fmt.Fprintf(&want, "%s held: 409\n", store)
	}
	want.WriteString(`letter: dead ["bad" "bob" "payments" "\x00bad" "é"]
letter: parked ["after-bad" "bob" "payments" "\x00after-bad" "é"]
published: ["first" "ann" "payments" "\x00first" "é"]
published: ["second" "ann" "payments" "\x00second" "é"]
rules in file: [true/ false/botnet true/ false/fraud false/sanctions]
rules in sql: [true/ false/botnet true/ false/fraud false/sanctions]
rules in redis: [true/ false/botnet true/ false/fraud false/sanctions]
limit window: true, with 1 left
limit smooth: true, with 1 left
limit lockout: true, with 1 left
`)
	return want.String()
}

func run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func TestEachReleaseOpensWhatTheOtherStored(t *testing.T) {
	testenv.Redis(t) // Without a server, the test ends before it compiles anything.
	released := testenv.BuildReleased(t, "instance")
	current := filepath.Join(t.TempDir(), "current.exe")
	run(t, "go", "build", "-o", current, "./instance")

	for _, c := range []struct {
		name           string
		writer, reader string
		readerMigrates bool
	}{
		{"an upgrade", released, current, true},
		{"an upgrade before its migrations", released, current, false},
		{"an old instance that restarts during a deploy", current, released, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			testenv.EachDatabase(t, func(t *testing.T, db testenv.Database) {
				client, prefix := testenv.Redis(t)
				args := []string{
					"-driver", db.Driver, "-dsn", db.DSN, "-dialect", string(db.Dialect),
					"-redis", client.Options().Addr, "-prefix", prefix, "-folder", t.TempDir(),
				}
				run(t, c.writer, append(args, "-role", "writer")...)
				got := run(t, c.reader, append(args, "-role", "reader", fmt.Sprint("-migrate=", c.readerMigrates))...)
				if want := wantFromReader(); got != want {
					t.Errorf("the second instance saw:\n%s\nwant:\n%s", got, want)
				}
			})
		})
	}
}
