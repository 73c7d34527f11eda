package testenv

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ReleasedCommit is the oldest release. Programs written against it, and what they
// stored, must keep working.
const ReleasedCommit = "6bbbf98"

// BuildReleased compiles a program against [ReleasedCommit], and returns its path. A test
// uses it to see what an old instance writes, or how one behaves beside a new one.
//
// source is a folder with the files of a main package, usually under testdata. It may
// import whatever the module "internal" could at that commit. The commit is read from
// the repository's history, so a shallow clone or a source archive does not have it.
func BuildReleased(t T, source string) (program string) {
	t.Helper()
	root, err := output("", nil, "git", "rev-parse", "--show-toplevel")
	if err != nil {
		Absent(t, "the git repository", err)
	}
	archive, err := output(strings.TrimSpace(string(root)), nil, "git", "archive", ReleasedCommit)
	if err != nil {
		Absent(t, "the commit "+ReleasedCommit, err)
	}
	dir := t.TempDir()
	_, err = output(dir, archive, "tar", "-x", "-f", "-")
	must(t, err)
	must(t, os.CopyFS(filepath.Join(dir, "internal", "program"), os.DirFS(source)))

	// With -trimpath, the build cache serves the next test, which has another folder.
	program = filepath.Join(dir, "released.exe")
	_, err = output(dir, nil, "go", "build", "-trimpath", "-buildvcs=false", "-o", program, "./internal/program")
	must(t, err)
	return program
}

// output runs a command in dir, and returns what it printed. Its error has the command's own.
func output(dir string, input []byte, name string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOWORK=auto")
	cmd.Stdin = bytes.NewReader(input)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return out, nil
}
