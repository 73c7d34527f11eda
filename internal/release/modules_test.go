package main

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A requirement on a sibling, or a replace, breaks go get and go install on main.
func TestNoModuleOfTheRepositoryNamesASibling(t *testing.T) {
	for _, m := range must(workspaceModules(repository))(t) {
		for _, r := range m.file.Require {
			if strings.HasPrefix(r.Mod.Path, prefix) {
				t.Errorf("%s requires %s; run make tidy", m.dir, r.Mod.Path)
			}
		}
		if len(m.file.Replace) > 0 {
			t.Errorf("%s has a replace", m.dir)
		}
	}
}

func TestAReleasedModuleNeedsOnlyReleasedOnes(t *testing.T) {
	seen := map[string]bool{}
	for _, m := range must(releasedModules(repository))(t) {
		for sibling := range m.siblings {
			if !seen[sibling] {
				t.Errorf("%s imports %s, which is not released before it", m.dir, sibling)
			}
		}
		seen[m.path()] = true
	}
}

// chainOfModules returns a workspace in which top imports middle, and middle imports core.
func chainOfModules(t *testing.T) (root string) {
	t.Helper()
	root = t.TempDir()
	check(t, writeFiles(root, map[string][]byte{"go.work": []byte("go 1.26.0\nuse (\n./top\n./middle\n./core\n)\n"), "LICENSE": nil}))
	for name, imports := range map[string]string{"core": "", "middle": `import _ "example.com/core"`, "top": `import _ "example.com/middle"`} {
		check(t, writeFiles(filepath.Join(root, name), map[string][]byte{
			"go.mod":  []byte("module example.com/" + name + "\n\ngo 1.26.0\n"),
			"code.go": []byte("package " + name + "\n" + imports),
		}))
	}
	return root
}

func TestSiblingsAreReadFromImports(t *testing.T) {
	modules := must(workspaceModules(chainOfModules(t)))(t)
	top := modules[2]
	want := map[string]bool{"example.com/middle": true, "example.com/core": false}
	if modules[0].dir != "core" || !maps.Equal(top.siblings, want) {
		t.Errorf("the first module is %s, and the last needs %v", modules[0].dir, top.siblings)
	}
}

func TestAReleaseRequiresEachSiblingAtItsVersion(t *testing.T) {
	proxy := t.TempDir()
	check(t, dist(chainOfModules(t), "v1.2.3", proxy))
	goMod := string(must(os.ReadFile(filepath.Join(proxy, "example.com/top/@v/v1.2.3.mod")))(t))
	if !strings.Contains(goMod, "example.com/middle v1.2.3\n") || !strings.Contains(goMod, "example.com/core v1.2.3 // indirect\n") {
		t.Errorf("the released go.mod is:\n%s", goMod)
	}
}

func TestTidyLeavesSiblingsOut(t *testing.T) {
	root := chainOfModules(t)
	const clean = "module example.com/top\n\ngo 1.26.0\n"
	check(t, writeFiles(filepath.Join(root, "top"), map[string][]byte{
		"go.mod": []byte(clean + "require example.com/middle v0.0.0\nreplace example.com/middle => ../middle\n"),
	}))
	check(t, tidy(root, []string{"./top"}))
	if got := string(must(os.ReadFile(filepath.Join(root, "top/go.mod")))(t)); got != clean {
		t.Errorf("the tidied go.mod is:\n%s", got)
	}
	if err := tidy(root, []string{"absent"}); err == nil {
		t.Error("a folder that is not in go.work was accepted")
	}
}
