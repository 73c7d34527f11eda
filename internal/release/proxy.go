package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/module"
	"golang.org/x/mod/sumdb/dirhash"
	"golang.org/x/mod/zip"
)

// prepare edits the modules under root so that they require each other at version,
// and writes them to a proxy's folder.
func prepare(root, version, proxy string, modules []goModule) error {
	licence, err := os.ReadFile(filepath.Join(root, "LICENSE"))
	if err != nil {
		return err
	}
	sums := map[string]string{} // by module, its lines for go.sum
	for _, m := range modules {
		id, dir := module.Version{Path: m.path(), Version: version}, filepath.Join(root, m.dir)
		if err := module.Check(id.Path, version); err != nil || module.CanonicalVersion(version) != version {
			return fmt.Errorf("%q is not a version of %s, such as v1.2.3", version, id.Path)
		}
		goMod, goSum, err := m.pin(dir, version, sums)
		if err != nil {
			return err
		}
		if err := writeFiles(dir, map[string][]byte{"go.mod": goMod, "go.sum": goSum, "LICENSE": licence}); err != nil {
			return err
		}
		if sums[id.Path], err = publish(proxy, id, dir, goMod); err != nil {
			return err
		}
	}
	return nil
}

// pin returns the module's go.mod and go.sum for a release, in which it requires each
// sibling that it needs at version.
func (m goModule) pin(dir, version string, sums map[string]string) (goMod, goSum []byte, err error) {
	goSum, err = readGoSum(dir)
	if err != nil {
		return nil, nil, err
	}
	for _, sibling := range slices.Sorted(maps.Keys(m.siblings)) {
		if sums[sibling] == "" {
			return nil, nil, fmt.Errorf("%s needs %s, which is not released before it", m.dir, sibling)
		}
		isDirect := m.siblings[sibling]
		m.file.AddNewRequire(sibling, version, !isDirect)
		goSum = append(goSum, sums[sibling]...)
	}
	goMod, err = formatGoMod(m.file)
	return goMod, goSum, err
}

// publish writes one module to a proxy's folder, and returns its lines for go.sum.
func publish(proxy string, id module.Version, dir string, goMod []byte) (string, error) {
	var archive bytes.Buffer
	if err := zip.CreateFromDir(&archive, id, dir); err != nil {
		return "", err
	}
	escaped, err := module.EscapePath(id.Path)
	if err != nil {
		return "", err
	}
	dir, v := filepath.Join(proxy, escaped, "@v"), id.Version
	if err := writeFiles(dir, map[string][]byte{
		"list": []byte(v + "\n"), v + ".info": fmt.Appendf(nil, `{"Version":%q}`, v), v + ".mod": goMod, v + ".zip": archive.Bytes(),
	}); err != nil {
		return "", err
	}
	zipSum, zipErr := dirhash.HashZip(filepath.Join(dir, v+".zip"), dirhash.Hash1)
	modSum, modErr := dirhash.Hash1([]string{"go.mod"}, func(string) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(goMod)), nil })
	name := id.Path + " " + v
	return fmt.Sprintf("%s %s\n%s/go.mod %s\n", name, zipSum, name, modSum), errors.Join(zipErr, modErr)
}

func writeFiles(dir string, files map[string][]byte) error {
	err := os.MkdirAll(dir, 0o755) //nolint:gosec // A release is public.
	for name, data := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), data, 0o644)) //nolint:gosec // As above.
	}
	return err
}
