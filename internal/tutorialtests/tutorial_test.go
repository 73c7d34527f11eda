package tutorialtests

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/belay/belay/internal/testenv"
)

var get = flag.Bool("get", false, "run the tutorial's go get commands, and do not use this checkout's modules")

var (
	anyBlock = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")
	fileName = regexp.MustCompile(`^(?://|#) (\w+\.\w+)\n`)
	goGet    = regexp.MustCompile(`(?m)^go get .*$`)
)

// tutorialScript turns the tutorial into one shell script, and returns the lines that it must print.
// A block of Go or YAML is saved under the name in its first line.
func tutorialScript(t *testing.T) (script string, want []string) {
	t.Helper()
	text, err := os.ReadFile("../../docs/tutorial.md")
	if err != nil {
		t.Fatal(err)
	}
	var lines strings.Builder
	for _, block := range anyBlock.FindAllStringSubmatch(string(text), -1) {
		switch language, content := block[1], block[2]; language {
		case "sh":
			lines.WriteString(content)
		case "text":
			want = append(want, strings.Split(strings.TrimSuffix(content, "\n"), "\n")...)
		default:
			name := fileName.FindStringSubmatch(content)
			if name == nil {
				t.Fatalf("this block does not name its file:\n%s", content)
			}
			fmt.Fprintf(&lines, "cat > %s <<'END'\n%sEND\n", name[1], content)
		}
	}
	return lines.String(), want
}

// usingThisCheckout changes the script to take every module from this checkout's workspace.
func usingThisCheckout(t *testing.T, script string) string {
	t.Helper()
	modules, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "'{{.Dir}}'").Output()
	if err != nil {
		t.Fatal(err)
	}
	const modInit = "go mod init example.com/shop\n"
	workInit := "go work init . " + strings.ReplaceAll(string(modules), "\n", " ") + "\n"
	return strings.Replace(goGet.ReplaceAllString(script, ""), modInit, modInit+workInit, 1)
}

func spareAddress(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func TestEveryStepOfTheTutorialPrintsWhatItSays(t *testing.T) {
	for _, program := range []string{"bash", "curl"} {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Absent(t, program, err)
		}
	}
	script, want := tutorialScript(t)
	script = strings.ReplaceAll(script, "127.0.0.1:8080", spareAddress(t))
	if !*get {
		script = usingThisCheckout(t, script)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Minute)
	defer cancel()
	const stopOnFailure = "set -e\ntrap 'kill $service 2>/dev/null || true' EXIT\n"
	cmd := exec.CommandContext(ctx, "bash", "-c", stopOnFailure+script) //nolint:gosec // The script is the tutorial.
	cmd.Dir = t.TempDir()
	cmd.WaitDelay = time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		log, _ := os.ReadFile(filepath.Join(cmd.Dir, "shop", "shop.log"))
		t.Fatalf("%v:\n%s\nthe service's log:\n%s", err, out, log)
	}

	// The lines must come in order. An ellipsis stands for any text.
	rest := string(out)
	for _, line := range want {
		pattern := "(?m)^" + strings.ReplaceAll(regexp.QuoteMeta(line), "…", ".*") + "$"
		found := regexp.MustCompile(pattern).FindStringIndex(rest)
		if found == nil {
			t.Fatalf("the line\n%s\nis not in the rest of the output:\n%s", line, rest)
		}
		rest = rest[found[1]:]
	}
}
