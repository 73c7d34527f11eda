package doctests

import (
	"go/build"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"
)

var repository = os.DirFS("../..")

// files returns the text of each file with the suffix, by its path.
func files(t *testing.T, suffix string) map[string]string {
	t.Helper()
	texts := make(map[string]string)
	err := fs.WalkDir(repository, ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && name != "." && (d.Name()[0] == '.' || d.Name() == "testdata" || d.Name() == "dist"):
			return fs.SkipDir
		case strings.HasSuffix(name, suffix):
			data, err := fs.ReadFile(repository, name)
			texts[name] = string(data)
			return err
		}
		return nil
	})
	if err != nil || len(texts) == 0 {
		t.Fatalf("looking for *%s: found %d, %v", suffix, len(texts), err)
	}
	return texts
}

// plain drops empty lines and extra white space. Each line has a newline on either side.
func plain(code string) string {
	var out strings.Builder
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			out.WriteString("\n" + strings.Join(words, " ") + "\n")
		}
	}
	return out.String()
}

// holds reports whether source has the snippet's lines, where "// ..." stands for any.
func holds(source, snippet string) bool {
	for run := range strings.SplitSeq(snippet, "\n// ...\n") {
		_, rest, found := strings.Cut(source, run)
		if !found {
			return false
		}
		source = rest
	}
	return true
}

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

func TestEverySnippetIsCompiled(t *testing.T) {
	var sources []string
	for name, text := range files(t, ".go") {
		if built, err := build.Default.MatchFile("../../"+path.Dir(name), path.Base(name)); err == nil && built {
			sources = append(sources, plain(text))
		}
	}
	for name, text := range files(t, ".md") {
		if name == "docs/tutorial.md" {
			continue // Its own test compiles it.
		}
	blocks:
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			for _, source := range sources {
				if holds(source, plain(block[1])) {
					continue blocks
				}
			}
			t.Errorf("%s: no Go file has these lines:\n%s", name, block[1])
		}
	}
}

var localLink = regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`)

func TestEveryLinkLeadsToAFile(t *testing.T) {
	for name, text := range files(t, ".md") {
		for _, link := range localLink.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			if _, err := fs.Stat(repository, path.Join(path.Dir(name), link[1])); err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
	}
}

func TestEveryReleasedPackageHasAnExample(t *testing.T) {
	exempt := regexp.MustCompile(`(^|/)(internal|cmd|examples|driver)/`) // The example of driver is pgxstore.
	hasExample := make(map[string]bool)
	for name, text := range files(t, ".go") {
		if dir := path.Dir(name); !exempt.MatchString(name) {
			hasExample[dir] = hasExample[dir] || strings.Contains(text, "\nfunc Example")
		}
	}
	for dir, ok := range hasExample {
		if !ok {
			t.Errorf("%s has no example", dir)
		}
	}
}
