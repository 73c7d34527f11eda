package doctests

import (
	"regexp"
	"slices"
	"testing"
)

func TestTheChineseREADMEHasTheSameCodeLinksAndFigures(t *testing.T) {
	pages := files(t, ".md")
	english, chinese := pages["README.md"], pages["README.zh-CN.md"]
	for part, pattern := range map[string]string{
		"code blocks":         "(?s)```.*?```",
		"links to the manual": `\(docs/[^)]+\)`,
		"figures":             `[\d.,]+×`,
	} {
		find := regexp.MustCompile(pattern).FindAllString
		want, got := find(english, -1), find(chinese, -1)
		if len(want) == 0 || !slices.Equal(got, want) {
			t.Errorf("the %s differ.\nREADME.md has %q\nREADME.zh-CN.md has %q", part, want, got)
		}
	}
}
