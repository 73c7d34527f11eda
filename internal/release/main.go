// Command release prepares Belay's modules for use outside this repository. Run it
// from the repository's root, or through the Makefile.
//
//	release dist VERSION DIR   writes a file-based Go proxy of the modules
//	release tag VERSION        commits the modules at VERSION and tags each
//	release api COMMIT         fails on a change that breaks the API of COMMIT
//	release tidy [DIR...]      tidies the modules, and leaves their siblings out
package main

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
)

func main() {
	log.SetFlags(0)
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 3 && args[0] == "dist":
		err = dist(".", args[1], args[2])
	case len(args) == 2 && args[0] == "tag":
		err = tag(".", args[1], os.Stdout)
	case len(args) == 2 && args[0] == "api":
		err = checkAPI(".", args[1])
	case len(args) >= 1 && args[0] == "tidy":
		err = tidy(".", args[1:])
	default:
		err = errors.New("usage: release dist VERSION DIR | tag VERSION | api COMMIT | tidy [DIR...]")
	}
	if err != nil {
		log.Fatal(err)
	}
}

// command runs a program in dir, with more environment variables, and returns its output.
func command(dir string, env []string, name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...) //nolint:gosec // Only git and go are run.
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func git(dir string, args ...string) (string, error) { return command(dir, nil, "git", args...) }

// checkedOut calls use with a temporary checkout of commit.
func checkedOut(root, commit string, use func(dir string) error) (err error) {
	dir, err := os.MkdirTemp("", "belay-release-")
	if err != nil {
		return err
	}
	if _, err := git(root, "worktree", "add", "--detach", "--", dir, commit); err != nil {
		return errors.Join(err, os.Remove(dir))
	}
	defer func() {
		_, removeErr := git(root, "worktree", "remove", "--force", dir)
		err = errors.Join(err, removeErr)
	}()
	return use(dir)
}
