package main

import (
	"strings"
	"testing"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// commitAll makes dir a repository with one commit.
func commitAll(t *testing.T, dir string) {
	t.Helper()
	for _, args := range []string{"init --initial-branch main", "config user.name test", "config user.email test@example.com", "add --all", "commit --message first"} {
		must(git(dir, strings.Fields(args)...))(t)
	}
}

func TestOnlyABreakingChangeFailsTheAPICheck(t *testing.T) {
	root := t.TempDir()
	write := func(source string) {
		check(t, writeFiles(root+"/core", map[string][]byte{"go.mod": []byte("module example.com/core\n"), "core.go": []byte("package core\n" + source)}))
	}
	check(t, writeFiles(root, map[string][]byte{"go.work": []byte("go 1.26.0\nuse ./core\n")}))
	write("func Open(name string) {}")
	commitAll(t, root)

	write("func Open(path string) {}\nfunc Close() {}")
	check(t, checkAPI(root, "HEAD"))
	write("func Open(name string, mode int) {}")
	if err := checkAPI(root, "HEAD"); err == nil || !strings.Contains(err.Error(), "example.com/core: Open: changed") {
		t.Errorf("got %v", err)
	}
}
