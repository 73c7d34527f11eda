package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"
)

// tidy does what "go mod tidy" does, for the modules in dirs or, if there are none, for
// all. It leaves every sibling out of their go.mod files.
//
// A commit cannot name its own hash, so main cannot require a sibling at a version that
// exists. With no requirement, the go command finds the sibling's newest version itself.
func tidy(root string, dirs []string) error {
	modules, err := workspaceModules(root)
	if err != nil {
		return err
	}
	chosen := map[string]bool{}
	for _, dir := range dirs {
		dir = path.Clean(filepath.ToSlash(dir))
		if !slices.ContainsFunc(modules, func(m goModule) bool { return m.dir == dir }) {
			return fmt.Errorf("go.work does not list %s", dir)
		}
		chosen[dir] = true
	}
	for _, m := range modules {
		if len(chosen) > 0 && !chosen[m.dir] {
			continue
		}
		if err := m.tidy(root, modules); err != nil {
			return fmt.Errorf("tidying %s: %w", m.dir, err)
		}
	}
	return nil
}

// tidy runs "go mod tidy" on a copy of the module's go.mod in which each sibling is
// replaced by its folder. It then takes the siblings out again, and saves the result.
func (m goModule) tidy(root string, modules []goModule) error {
	dir := filepath.Join(root, m.dir)
	stage, err := os.MkdirTemp("", "belay-tidy-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)

	for _, sibling := range modules {
		if _, needed := m.siblings[sibling.path()]; !needed {
			continue
		}
		folder, err := filepath.Abs(filepath.Join(root, sibling.dir))
		if err != nil {
			return err
		}
		err = errors.Join(m.file.AddRequire(sibling.path(), "v0.0.0"), m.file.AddReplace(sibling.path(), "", folder, ""))
		if err != nil {
			return err
		}
	}
	if err := saveModule(stage, m.file, dir); err != nil {
		return err
	}
	staged := filepath.Join(stage, "go.mod")
	if _, err := command(dir, []string{"GOWORK=off"}, "go", "mod", "tidy", "-modfile="+staged); err != nil {
		return err
	}

	tidied, err := readGoMod(staged)
	if err != nil {
		return err
	}
	for _, sibling := range modules {
		if err := errors.Join(tidied.DropRequire(sibling.path()), tidied.DropReplace(sibling.path(), "")); err != nil {
			return err
		}
	}
	return saveModule(dir, tidied, stage)
}

// saveModule writes file to dir as go.mod, beside a copy of the go.sum in sumDir.
func saveModule(dir string, file *modfile.File, sumDir string) error {
	goMod, err := formatGoMod(file)
	if err != nil {
		return err
	}
	goSum, err := readGoSum(sumDir)
	if err != nil {
		return err
	}
	return writeFiles(dir, map[string][]byte{"go.mod": goMod, "go.sum": goSum})
}

// formatGoMod returns a go.mod with two lists of requirements: the direct ones, and
// then the indirect ones.
func formatGoMod(file *modfile.File) ([]byte, error) {
	file.Cleanup()
	var requirements []*modfile.Require
	for _, r := range file.Require {
		requirements = append(requirements, &modfile.Require{Mod: r.Mod, Indirect: r.Indirect})
	}
	file.SetRequire(nil)
	file.Cleanup()
	file.SetRequireSeparateIndirect(requirements)
	file.Cleanup()
	return file.Format()
}

// readGoSum returns the go.sum in dir. A module that needs only siblings has none.
func readGoSum(dir string) ([]byte, error) {
	goSum, err := os.ReadFile(filepath.Join(dir, "go.sum"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return goSum, err
}
