package routetree

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestMatching(t *testing.T) {
	for _, c := range []struct{ patterns, matches, misses string }{
		{"/pay /PAY /pay/{$} /p%61y", "/pay /pay/ /Pay //pay /x/../pay /./pay /p%61y /x/%2e%2e/pay pay", "/ /payments /pay/1 /x/pay"},
		{"/a/{id}/pay /a/:id/pay /a/*/pay /a/{id:[0-9]+}/pay", "/a/1/pay /a/x%2Fy/pay /a%2F1/pay /a/../pay /a//pay /a/%zz/pay", "/a/pay /a/1/2/pay /a/1"},
		{"/a/{id}", "/a/1 /a/1/", "/a /a/ /a/1/2"},
		{"/admin/* /admin/** /admin/*rest /admin/{rest...}", "/admin /admin/ /admin/a/b /admin/../x /x/../admin/a", "/ /administrator"},
		{"/{$}", "/ // /a/..", "/a"},
		{"/*", "/ /a /a/b *", ""},
		{"/v1/users:batch", "/v1/users:batch /v1/users%3Abatch", "/v1/users"},
		{"/café", "/caf%C3%A9 /CAF%C3%89", "/cafe"},
	} {
		for pattern := range strings.FieldsSeq(c.patterns) {
			var tree Tree
			if _, err := tree.Add(pattern); err != nil {
				t.Fatalf("%s %v", pattern, err)
			}
			for path := range strings.FieldsSeq(c.matches) {
				if tree.AppendMatches(nil, path) == nil {
					t.Errorf("%s does not match %s", pattern, path)
				}
			}
			for _, path := range append(strings.Fields(c.misses), "") {
				if tree.AppendMatches(nil, path) != nil {
					t.Errorf("%s matches %q", pattern, path)
				}
			}
		}
	}
}

func TestAPathMatchesEveryPatternThatFits(t *testing.T) {
	var tree Tree
	for _, pattern := range []string{"/a/b", "/a/{x}", "/{x}/b", "/a/*", "/a/c", "/A/:y"} {
		if _, err := tree.Add(pattern); err != nil {
			t.Fatal(err)
		}
	}
	found := tree.AppendMatches(nil, "/a/b")
	slices.Sort(found)
	if !slices.Equal(found, []uint32{0, 1, 2, 3}) || tree.Len() != 5 {
		t.Errorf("got %v of %d patterns", found, tree.Len())
	}
}

func TestBadPatterns(t *testing.T) {
	for pattern, want := range map[string]error{
		"pay": errNoSlash, "POST /pay": errNoSlash, "https://shop.example/pay": errNoSlash,
		"/pay?x=1": errNotPath, "/a /b": errNotPath, "/100%": errNotPath,
		"/": errTrailingSlash, "/admin/": errTrailingSlash,
		"/a//b": errUnclean, "/a/../b": errUnclean,
		"/admin*": errPartWildcard, "/*.php": errPartWildcard, "/{name}.json": errPartWildcard, "/:a.:b": errPartWildcard,
		"/{rest...}/a": errRestNotLast, "/**/a": errRestNotLast,
	} {
		if _, err := new(Tree).Add(pattern); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", pattern, err, want)
		}
	}
}

// A pattern's own text is a path that the pattern must match.
func FuzzPattern(f *testing.F) {
	f.Add("/a/{id}/*", "/a/%2F/..")
	f.Fuzz(func(t *testing.T, pattern, path string) {
		var tree Tree
		if _, err := tree.Add(pattern); err != nil {
			return
		}
		tree.AppendMatches(nil, path)
		if own := strings.TrimSuffix(pattern, "/{$}") + "/"; tree.AppendMatches(nil, own) == nil {
			t.Errorf("%q does not match %q", pattern, own)
		}
	})
}
