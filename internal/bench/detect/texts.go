package main

import (
	"bytes"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/bench"
)

// textSet is texts of one kind that are taken to hold no secret.
type textSet struct {
	name  string
	texts []string
}

func harmlessTexts(logs string) []textSet {
	messages := readMessages(filepath.Join(goEnv("GOROOT"), "src"), goEnv("GOMODCACHE"))
	filled := make([]string, len(messages))
	for i, message := range messages {
		filled[i] = fill(message)
	}
	sets := []textSet{{"messages as written", messages}, {"messages filled in", filled}}
	if logs == "" {
		return sets
	}
	var lines []string
	for _, name := range bench.Must(filepath.Glob(filepath.Join(logs, "*.log"))) {
		text := string(bench.Must(os.ReadFile(name)))
		lines = slices.AppendSeq(lines, strings.Lines(text))
	}
	return append(sets, textSet{"log lines", lines})
}

// messageCalls are the functions whose first argument is an error or a log message.
var messageCalls = []string{
	"errors.New", "Errorf", "Printf", "Println", "Fatalf", "Warnf", "Infof", "Debugf", "Error", "Warn", "Info", "Debug", "Msg", "Msgf", "panic",
}

// readMessages returns the distinct messages in the Go files under the roots,
// without those of tests.
func readMessages(roots ...string) []string {
	messages := map[string]bool{}
	for _, root := range roots {
		bench.Check(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.Name() == "testdata" && entry.IsDir():
				return filepath.SkipDir
			case entry.IsDir() || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
				return nil
			}
			source, err := os.ReadFile(path) //nolint:gosec // These are Go's own folders.
			addMessages(messages, source)
			return err
		}))
	}
	return slices.Sorted(maps.Keys(messages))
}

func addMessages(messages map[string]bool, source []byte) {
	for {
		before, after, ok := bytes.Cut(source, []byte(`("`))
		if !ok {
			return
		}
		source = after
		if !slices.ContainsFunc(messageCalls, func(call string) bool { return bytes.HasSuffix(before, []byte(call)) }) {
			continue
		}
		line, _, _ := bytes.Cut(after, []byte("\n"))
		if literal, err := strconv.QuotedPrefix(`"` + string(line)); err == nil {
			messages[bench.Must(strconv.Unquote(literal))] = true
		}
	}
}

var verb = regexp.MustCompile(`%[-+# 0-9.]*[a-zA-Z]`)

// fill puts a harmless value in place of each of fmt's verbs. One that ends the
// message after a colon is taken for a wrapped error.
func fill(message string) string {
	for _, wrapped := range []string{": %w", ": %v", ": %s"} {
		if head, ok := strings.CutSuffix(strings.TrimSpace(message), wrapped); ok {
			message = head + ": context deadline exceeded"
		}
	}
	return verb.ReplaceAllStringFunc(message, func(v string) string {
		switch v[len(v)-1] {
		case 'w':
			return "connection refused"
		case 'q':
			return `"orders"`
		case 's', 'v':
			return "orders"
		case 'T':
			return "*pkg.Order"
		}
		return "42"
	})
}
