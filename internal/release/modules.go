package main

import (
	"cmp"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
)

// goModule is one module of the workspace.
type goModule struct {
	dir  string // from the root, with slashes
	file *modfile.File

	// siblings has the paths of the workspace's other modules that this one needs. The
	// value is true if it imports the sibling itself, and false if only another sibling does.
	siblings map[string]bool
}

func (m goModule) path() string { return m.file.Module.Mod.Path }

// isReleased reports whether users can require the module. They cannot require the
// tests, the benchmarks or the examples.
func (m goModule) isReleased() bool {
	top, _, _ := strings.Cut(m.dir, "/")
	return top != "internal" && top != "examples"
}

// releasedModules returns the modules that users can require, each after those that it needs.
func releasedModules(root string) ([]goModule, error) {
	modules, err := workspaceModules(root)
	return slices.DeleteFunc(modules, func(m goModule) bool { return !m.isReleased() }), err
}

// workspaceModules returns the modules that go.work lists, each after those that it needs.
// No go.mod file names a sibling, so what a module needs is read from its imports.
func workspaceModules(root string) ([]goModule, error) {
	data, err := os.ReadFile(filepath.Join(root, "go.work"))
	if err != nil {
		return nil, err
	}
	work, err := modfile.ParseWork("go.work", data, nil)
	if err != nil {
		return nil, err
	}
	var modules []goModule
	for _, use := range work.Use {
		file, err := readGoMod(filepath.Join(root, use.Path, "go.mod"))
		if err != nil {
			return nil, err
		}
		modules = append(modules, goModule{dir: path.Clean(use.Path), file: file, siblings: map[string]bool{}})
	}
	for _, m := range modules {
		if err := m.addImportedSiblings(root, modules); err != nil {
			return nil, err
		}
	}
	addIndirectSiblings(modules)
	// A module needs all that its siblings need, and so has more siblings than any of them.
	slices.SortStableFunc(modules, func(a, b goModule) int { return cmp.Compare(len(a.siblings), len(b.siblings)) })
	return modules, nil
}

func readGoMod(name string) (*modfile.File, error) {
	data, err := os.ReadFile(name) //nolint:gosec // The name comes from the repository's own go.work.
	if err != nil {
		return nil, err
	}
	return modfile.Parse(name, data, nil)
}

// addImportedSiblings notes each of the modules that a Go file of m imports, tests included.
func (m goModule) addImportedSiblings(root string, modules []goModule) error {
	top := filepath.Join(root, m.dir)
	return filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != top {
			_, statErr := os.Stat(filepath.Join(name, "go.mod"))
			isAnotherModule := statErr == nil
			if isAnotherModule || entry.Name() == "testdata" {
				return filepath.SkipDir
			}
		}
		if filepath.Ext(name) != ".go" {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			provider := providerOf(strings.Trim(spec.Path.Value, `"`), modules)
			if provider != "" && provider != m.path() {
				m.siblings[provider] = true
			}
		}
		return nil
	})
}

// providerOf returns the path of the module that holds a package, or "" if none does.
// Modules can be nested, so the longest path wins.
func providerOf(importPath string, modules []goModule) string {
	var provider string
	for _, m := range modules {
		if strings.HasPrefix(importPath+"/", m.path()+"/") && len(m.path()) > len(provider) {
			provider = m.path()
		}
	}
	return provider
}

// addIndirectSiblings gives each module the siblings of its siblings. It is Warshall's
// algorithm: each module in turn passes what it needs to all that need it.
func addIndirectSiblings(modules []goModule) {
	for _, via := range modules {
		needed := slices.Collect(maps.Keys(via.siblings))
		for _, m := range modules {
			if _, needsVia := m.siblings[via.path()]; !needsVia {
				continue
			}
			for _, sibling := range needed {
				if _, known := m.siblings[sibling]; !known {
					m.siblings[sibling] = false
				}
			}
		}
	}
}
