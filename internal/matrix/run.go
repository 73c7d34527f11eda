package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/testenv"
)

// testFlags are passed on to go test.
type testFlags struct {
	run     string
	verbose bool
}

// run is one entry as it runs. It is a [testenv.T], so that an entry starts its servers as
// a test does, and they are stopped however the entry ends.
type run struct {
	ctx      context.Context
	tests    testFlags
	cleanups []func()
	versions []string
	failed   bool
}

var _ testenv.T = (*run)(nil)

// do calls entry, and then the cleanups, last first.
func (r *run) do(entry func(*run)) {
	untilFatal(func() { entry(r) })
	for _, cleanup := range slices.Backward(r.cleanups) {
		untilFatal(cleanup)
	}
}

// untilFatal calls f in a goroutine of its own, which [run.Fatalf] can end.
func untilFatal(f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	<-done
}

func (r *run) Helper() {}

func (r *run) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *run) TempDir() string {
	dir, err := os.MkdirTemp("", "belay-matrix-")
	r.must(err)
	r.Cleanup(func() { r.must(os.RemoveAll(dir)) })
	return dir
}

func (r *run) Errorf(format string, args ...any) {
	r.failed = true
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (r *run) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// Skipf fails, because an entry that did not run has shown nothing.
func (r *run) Skipf(format string, args ...any) { r.Fatalf(format, args...) }

func (r *run) must(err error) {
	if err != nil {
		r.Fatalf("%v", err)
	}
}

// setenv sets a variable until the entry ends.
func (r *run) setenv(name, value string) {
	before, wasSet := os.LookupEnv(name)
	r.must(os.Setenv(name, value))
	r.Cleanup(func() {
		if wasSet {
			r.must(os.Setenv(name, before))
		} else {
			r.must(os.Unsetenv(name))
		}
	})
}

func (r *run) addToPath(dir string) {
	r.setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// command returns a command that is interrupted when the matrix is.
func (r *run) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.ctx, program, args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 2 * time.Second
	return cmd
}

// output runs cmd, and returns what it printed. If cmd fails, so does the entry.
func (r *run) output(cmd *exec.Cmd) string {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	printed, err := cmd.Output()
	if err != nil {
		r.Fatalf("%s: %v\n%s%s", cmd, err, printed, &stderr)
	}
	return string(printed)
}

// goTest runs go test with more flags and then packages, and shows its output.
func (r *run) goTest(args ...string) {
	r.setenv("CI", "true") // A test whose server is absent fails, and does not skip.
	args = slices.Concat([]string{"test", "-vet=off", "-count=1"}, args)
	if r.tests.run != "" {
		args = append(args, "-run="+r.tests.run) // The last one counts.
	}
	if r.tests.verbose {
		args = append(args, "-v")
	}
	cmd := r.command("go", args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		r.Errorf("%s: %v", cmd, err)
	}
}

var versionNumber = regexp.MustCompile(`\d+(\.\d+)+`)

// note records the first version number in text as that of a product.
func (r *run) note(product, text string) {
	version := versionNumber.FindString(text)
	if version == "" {
		r.Fatalf("%s gave no version: %q", product, text)
	}
	r.versions = append(r.versions, product+" "+version)
}

func (r *run) noteCommand(product, program string, args ...string) {
	r.note(product, r.output(r.command(program, args...)))
}

// noteQuery asks the server itself, which also shows that it is the one that was started.
func (r *run) noteQuery(product string, server testenv.Database, query string) {
	var text string
	r.must(server.Open(r).QueryRowContext(r.ctx, query).Scan(&text))
	r.note(product, text)
}

func (r *run) versionList() string { return strings.Join(r.versions, ", ") }
