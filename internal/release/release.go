package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// dist writes the modules of the working tree to proxy. It changes nothing in root.
func dist(root, version, proxy string) error {
	modules, err := releasedModules(root)
	if err != nil {
		return err
	}
	stage, err := os.MkdirTemp("", "belay-dist-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	licence, err := os.ReadFile(filepath.Join(root, "LICENSE"))
	err = errors.Join(err, writeFiles(stage, map[string][]byte{"LICENSE": licence}))
	for _, m := range modules {
		err = errors.Join(err, os.CopyFS(filepath.Join(stage, m.dir), os.DirFS(filepath.Join(root, m.dir))))
	}
	if err != nil {
		return err
	}
	return prepare(stage, version, proxy, modules)
}

// tag makes a commit after HEAD in which the modules are at version, and tags it
// for each. The commit is on no branch, so no branch names a sibling's version.
func tag(root, version string, out io.Writer) error {
	if changes, err := git(root, "status", "--porcelain", "--untracked-files=no"); err != nil || changes != "" {
		return errors.Join(errors.New("commit or undo your changes first"), err)
	}
	return checkedOut(root, "HEAD", func(dir string) error {
		modules, err := releasedModules(dir)
		if err != nil {
			return err
		}
		proxy, err := os.MkdirTemp("", "belay-proxy-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(proxy)
		if err := prepare(dir, version, proxy, modules); err != nil {
			return err
		}
		var tags []string
		for _, m := range modules {
			tags = append(tags, m.dir+"/"+version)
		}
		if taken, err := git(dir, append([]string{"tag", "--list"}, tags...)...); err != nil || taken != "" {
			return errors.Join(fmt.Errorf("%s has been tagged already", version), err)
		}
		steps := [][]string{{"add", "--all"}, {"commit", "--message", "Release " + version}}
		for _, name := range tags {
			steps = append(steps, []string{"tag", name})
		}
		for _, step := range steps {
			if _, err := git(dir, step...); err != nil {
				return err
			}
		}
		_, err = fmt.Fprintf(out, "To publish:\n\tgit push --atomic origin %s\n", strings.Join(tags, " "))
		return err
	})
}
