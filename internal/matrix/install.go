package main

import (
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
)

// install calls fill with a folder under .bin/matrix, unless an earlier run has filled it.
// It returns the folder.
func (r *run) install(name string, fill func(dir string)) string {
	name = strings.NewReplacer("=", "-", "@", "-").Replace(name)
	dir, err := filepath.Abs(filepath.Join(".bin", "matrix", name))
	r.must(err)
	// The marker is written last, so an interrupted install is done again.
	marker := filepath.Join(dir, "installed")
	if _, err := os.Stat(marker); err == nil {
		return dir
	}
	r.must(os.RemoveAll(dir))
	r.must(os.MkdirAll(filepath.Dir(dir), 0o750))
	fill(dir)
	r.must(os.WriteFile(marker, nil, 0o600))
	return dir
}

// installConda installs a package of conda-forge, and returns the folder of its programs.
func (r *run) installConda(spec string) string {
	prefix := r.install(spec, func(dir string) {
		r.output(r.command("micromamba", "create", "--quiet", "--yes", "--prefix", dir, "--override-channels", "--channel", "conda-forge", spec))
	})
	return filepath.Join(prefix, "bin")
}

// installGo builds a module's program, and returns its folder.
func (r *run) installGo(module string) string {
	return r.install(path.Base(path.Dir(module))+"-"+path.Base(module), func(dir string) {
		build := r.command("go", "install", module)
		build.Env = append(build.Environ(), "GOBIN="+dir)
		r.output(build)
	})
}

// installDebian unpacks a Debian package and the libraries that it lacks on this machine,
// and returns the folder that stands for "/". The package is not installed in the system,
// so none of its scripts runs: no service starts, and no binary format is registered.
func (r *run) installDebian(name string) string {
	return r.install(name, func(dir string) {
		if !strings.Contains(r.output(r.command("apt-cache", "policy", name)), "Candidate:") {
			r.Fatalf("apt does not know the package %s: run apt-get update", name)
		}
		download := r.command("apt-get", append([]string{"download", name}, r.missingLibraries(name)...)...)
		download.Dir = r.TempDir()
		r.output(download)
		archives, err := os.ReadDir(download.Dir)
		r.must(err)
		for _, archive := range archives {
			r.output(r.command("dpkg-deb", "--extract", filepath.Join(download.Dir, archive.Name()), dir))
		}
	})
}

// missingLibraries returns the libraries that a Debian package needs and this machine lacks.
func (r *run) missingLibraries(name string) (missing []string) {
	for line := range strings.Lines(r.output(r.command("apt-cache", "depends", name))) {
		library, needed := strings.CutPrefix(strings.TrimSpace(line), "Depends: ")
		if needed && strings.HasPrefix(library, "lib") && !r.debianHas(library) {
			missing = append(missing, library)
		}
	}
	return missing
}

func (r *run) debianHas(name string) bool {
	query := exec.CommandContext(r.ctx, "dpkg-query", "--show", "--showformat=${db:Status-Status}\n", name)
	status, _ := query.Output() // It fails for a package that was never installed.
	return strings.HasPrefix(string(status), "installed")
}
