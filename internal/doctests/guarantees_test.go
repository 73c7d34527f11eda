package doctests

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var testName = regexp.MustCompile("`([Tt]est[A-Z]\\w+)`")

func TestEveryTestThatThePagesNameExists(t *testing.T) {
	code := strings.Join(slices.Collect(maps.Values(files(t, ".go"))), "\n")
	for page, text := range files(t, ".md") {
		for _, name := range testName.FindAllStringSubmatch(text, -1) {
			if !strings.Contains(code, "\nfunc "+name[1]+"(") {
				t.Errorf("%s names %s, which does not exist", page, name[1])
			}
		}
	}
}
