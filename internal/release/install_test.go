package main

import (
	"errors"
	"flag"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var install = flag.Bool("install", false, "install the modules as a user would, which takes minutes")

const (
	repository = "../.."
	prefix     = "github.com/belay/belay"
	version    = "v0.999.0"

	// secret is what the programs in testdata log.
	secret = "k9Zq2x"
)

// frameworks has, for each adapter's folder, the one framework that it may bring.
var frameworks = map[string]string{
	"nethttpmw": "",
	"ginmw":     "github.com/gin-gonic/gin",
	"echomw":    "github.com/labstack/echo/v4",

	"contrib/echo5mw": "github.com/labstack/echo/v5",
	"contrib/fibermw": "github.com/gofiber/fiber/v3",
	"contrib/grpcmw":  "google.golang.org/grpc",
}

// user is someone with an empty module cache, who gets Belay from one source.
type user struct {
	t       *testing.T
	env     []string
	bin     string // where go install puts a command
	version string // what follows the @ in go get
}

// newUser empties the module cache under home. Every user has the same home, so that
// what one has compiled serves the next.
func newUser(t *testing.T, home, version string, source []string) user {
	t.Helper()
	check(t, os.RemoveAll(filepath.Join(home, "mod")))
	env := []string{
		"GOMODCACHE=" + filepath.Join(home, "mod"),
		"GOBIN=" + home,
		"GOFLAGS=-modcacherw " + os.Getenv("GOFLAGS"),
		"GOWORK=off",
		"GONOSUMDB=" + prefix,
	}
	return user{t: t, env: append(env, source...), bin: home, version: version}
}

func (u user) run(dir, name string, args ...string) string {
	u.t.Helper()
	return must(command(dir, u.env, name, args...))(u.t)
}

// program writes a module with one file, gets Belay's modules in the given folders, as
// the README does, and returns the module's folder.
func (u user) program(source string, folders ...string) string {
	u.t.Helper()
	dir := u.t.TempDir()
	check(u.t, writeFiles(dir, map[string][]byte{"main.go": []byte(source)}))
	u.run(dir, "go", "mod", "init", "example.com/program")
	args := []string{"get"}
	for _, folder := range folders {
		args = append(args, prefix+"/"+folder+"@"+u.version)
	}
	u.run(dir, "go", args...)
	return dir
}

// importer is [user.program] for a program that only imports the modules.
func (u user) importer(folders ...string) string {
	u.t.Helper()
	lines := []string{"package main"}
	for _, folder := range folders {
		lines = append(lines, `import _ "`+prefix+"/"+folder+`"`)
	}
	lines = append(lines, "func main() {}")
	return u.program(strings.Join(lines, "\n"), folders...)
}

// moduleGraph returns the paths of the modules that the program in dir depends on.
func (u user) moduleGraph(dir string) []string {
	u.t.Helper()
	return strings.Fields(u.run(dir, "go", "list", "-m", "-f", "{{if not .Main}}{{.Path}}{{end}}", "all"))
}

func (u user) logsAMaskedRequestWithGinAlone() {
	dir := u.program(testdata(u.t, "gin.go"), "ginmw")
	out := u.run(dir, "go", "run", ".")
	if strings.Contains(out, secret) || !strings.Contains(out, "token=[REDACTED]") {
		u.t.Errorf("ginmw wrote:\n%s", out)
	}
}

// logsThroughEachAdapter returns the program's go.sum.
func (u user) logsThroughEachAdapter() string {
	dir := u.program(testdata(u.t, "adapters.go"), "slogredact", "zapredact", "zerologredact", "nethttpmw", "ginmw", "echomw")
	out := u.run(dir, "go", "run", ".")
	if strings.Contains(out, secret) || strings.Count(out, "[REDACTED]") != 6 {
		u.t.Errorf("the six adapters wrote:\n%s", out)
	}
	u.run(dir, "go", "mod", "tidy")
	return string(must(os.ReadFile(filepath.Join(dir, "go.sum")))(u.t))
}

func (u user) getsOnlyWhatAnAdapterNeeds() {
	for _, path := range u.moduleGraph(u.importer("slogredact")) {
		if !strings.HasPrefix(path, prefix) && !strings.HasPrefix(path, "golang.org/x/") {
			u.t.Errorf("slogredact brings %s", path)
		}
	}
	for adapter, own := range frameworks {
		graph := u.moduleGraph(u.importer(adapter))
		for _, framework := range frameworks {
			if framework != own && slices.Contains(graph, framework) {
				u.t.Errorf("%s brings %s", adapter, framework)
			}
		}
	}
}

func (u user) buildsWithEachContribModule() {
	var folders []string
	for _, m := range must(releasedModules(repository))(u.t) {
		if strings.HasPrefix(m.dir, "contrib/") {
			folders = append(folders, m.dir)
		}
	}
	u.run(u.importer(folders...), "go", "build")
}

func (u user) installsTheCommand(wantVersion string) {
	u.run(u.bin, "go", "install", prefix+"/cmd/belay@"+u.version)
	out := u.run(u.bin, filepath.Join(u.bin, "belay"), "--version")
	if !strings.Contains(out, wantVersion) {
		u.t.Errorf("belay --version prints %q, want %s", out, wantVersion)
	}
}

func testdata(t *testing.T, name string) string {
	t.Helper()
	return string(must(os.ReadFile(filepath.Join("testdata", name)))(t))
}

func fileURL(path string) string { return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/") }

// cloneOfWorkingTree returns a repository whose main branch holds the working tree, with no tag.
func cloneOfWorkingTree(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	for name := range strings.Lines(must(git(repository, "ls-files", "--cached", "--others", "--exclude-standard"))(t)) {
		name = strings.TrimSpace(name)
		data, err := os.ReadFile(filepath.Join(repository, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue // It has been deleted, and the deletion is not yet committed.
		}
		check(t, err)
		check(t, writeFiles(filepath.Join(dir, filepath.Dir(name)), map[string][]byte{filepath.Base(name): data}))
	}
	commitAll(t, dir)
	return dir
}

func TestInstall(t *testing.T) {
	if !*install {
		t.Skip("needs -install")
	}
	home := t.TempDir()
	clone := cloneOfWorkingTree(t)

	// Other modules come from this machine's downloads if they can.
	downloads := must(command("", nil, "go", "env", "GOMODCACHE"))(t) + "/cache/download"
	others := fileURL(downloads) + "," + must(command("", nil, "go", "env", "GOPROXY"))(t)
	fromGit := []string{
		"GOPROXY=" + others,
		"GONOPROXY=" + prefix,
		"GIT_ALLOW_PROTOCOL=file",
		"GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url." + fileURL(clone) + ".insteadOf",
		"GIT_CONFIG_VALUE_0=https://" + prefix,
	}

	t.Run("from main, with no tag", func(t *testing.T) {
		u := newUser(t, home, "main", fromGit)
		u.logsAMaskedRequestWithGinAlone()
		u.logsThroughEachAdapter()
		u.getsOnlyWhatAnAdapterNeeds()
		u.buildsWithEachContribModule()
		u.installsTheCommand(must(git(clone, "rev-parse", "--short=12", "HEAD"))(t))
	})

	var distSums string
	t.Run("from dist", func(t *testing.T) {
		proxy := t.TempDir()
		check(t, dist(clone, version, proxy))
		u := newUser(t, home, version, []string{"GOPROXY=" + fileURL(proxy) + "," + others})
		distSums = u.logsThroughEachAdapter()
		u.getsOnlyWhatAnAdapterNeeds()
		u.buildsWithEachContribModule()
		u.installsTheCommand(version)
	})

	t.Run("from tags", func(t *testing.T) {
		check(t, tag(clone, version, io.Discard))
		u := newUser(t, home, version, fromGit)
		tagSums := u.logsThroughEachAdapter()
		if distSums != "" && tagSums != distSums {
			t.Errorf("dist and the tags hold different modules:\n%s\n%s", distSums, tagSums)
		}
		u.installsTheCommand(version)
	})
}

func TestABadVersionIsRefused(t *testing.T) {
	for _, bad := range []string{"1.2.3", "v1.2", "v2.0.0"} {
		if err := dist(repository, bad, t.TempDir()); err == nil || !strings.Contains(err.Error(), "is not a version") {
			t.Errorf("%s: got %v", bad, err)
		}
	}
}
