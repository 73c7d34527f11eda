// Package routetree finds the route patterns that a path matches, in a time that depends
// on the path and not on how many patterns there are.
//
// The patterns form a tree with one level for each segment. A search follows both the
// segment's own text and the wildcard.
//
// The patterns confine deny rules, so a client must not escape one by spelling its path
// differently. Routers disagree on whether %2F divides segments, on dot segments, on
// doubled and trailing slashes and on letter case. A path therefore matches a pattern if
// it does so in any of these readings.
package routetree

import (
	"errors"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Tree is a set of patterns, numbered from zero. The zero Tree is empty. Once the last
// pattern has been added, it is safe for concurrent use.
type Tree struct {
	root  node
	count uint32
}

type node struct {
	literals map[string]*node // by the segment in lower case
	wildcard *node

	// The patterns that end here and that take the rest of the path, each as its
	// number plus one. Zero means that there is none.
	exact, rest uint32
}

// What can be wrong with a pattern. Each text continues a sentence about the pattern.
var (
	errNoSlash       = errors.New(`does not begin with "/"; a route is a path alone, and a method goes in methods`)
	errNotPath       = errors.New(`has a space, a query, a fragment or a broken %-escape; a route is a path alone`)
	errTrailingSlash = errors.New(`ends in "/", which routers read differently; end it in "/*" for all below it, or in "/{$}" for that path alone`)
	errUnclean       = errors.New(`has an empty, "." or ".." segment`)
	errPartWildcard  = errors.New("has a wildcard that is not a whole segment")
	errRestNotLast   = errors.New("has more after the wildcard that takes the rest of the path")
)

// Len returns the number of distinct patterns.
func (t *Tree) Len() int { return int(t.count) }

// Add adds a pattern, and returns its number. Patterns that mean the same share a number.
func (t *Tree) Add(pattern string) (uint32, error) {
	switch {
	case !strings.HasPrefix(pattern, "/"):
		return 0, errNoSlash
	case strings.ContainsAny(pattern, "?#") || strings.ContainsFunc(pattern, unicode.IsSpace):
		return 0, errNotPath
	case strings.HasSuffix(pattern, "/"):
		return 0, errTrailingSlash
	case path.Clean(pattern) != pattern:
		return 0, errUnclean
	}
	at := &t.root
	segments := strings.Split(strings.TrimSuffix(pattern, "/{$}"), "/")[1:]
	for i, segment := range segments {
		last := i == len(segments)-1
		named := strings.HasPrefix(segment, "{") && strings.Index(segment, "}") == len(segment)-1
		takesRest := named && strings.HasSuffix(segment, "...}") || segment == "**"
		switch {
		case last && (takesRest || segment[0] == '*' && isName(segment[1:])):
			return t.number(&at.rest), nil
		case takesRest:
			return 0, errRestNotLast
		case named || segment == "*" || segment[0] == ':' && isName(segment[1:]):
			at = at.addWildcard()
		case strings.ContainsAny(segment, "{}*") || segment[0] == ':':
			return 0, errPartWildcard
		default:
			text, err := url.PathUnescape(segment)
			if err != nil {
				return 0, errNotPath
			}
			at = at.addLiteral(text)
		}
	}
	return t.number(&at.exact), nil
}

// isName reports whether s could be the name of a wildcard. The name may be left out.
func isName(s string) bool {
	return !strings.ContainsFunc(s, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && c != '_' && c != '-'
	})
}

func (t *Tree) number(slot *uint32) uint32 {
	if *slot == 0 {
		t.count++
		*slot = t.count
	}
	return *slot - 1
}

func (n *node) addWildcard() *node {
	if n.wildcard == nil {
		n.wildcard = new(node)
	}
	return n.wildcard
}

func (n *node) addLiteral(text string) *node {
	key := string(appendLower(nil, text))
	if n.literals == nil {
		n.literals = make(map[string]*node)
	}
	if n.literals[key] == nil {
		n.literals[key] = new(node)
	}
	return n.literals[key]
}

// AppendMatches appends the numbers of the patterns that a percent-encoded path matches.
// A number can appear more than once. The empty path matches nothing.
func (t *Tree) AppendMatches(found []uint32, escaped string) []uint32 {
	if escaped == "" {
		return found
	}
	if escaped[0] != '/' {
		escaped = "/" + escaped // as http.StripPrefix can leave it
	}
	if !strings.Contains(escaped, "%") {
		return t.appendBothWays(found, escaped, false)
	}
	found = t.appendBothWays(found, escaped, true)
	return t.appendBothWays(found, unescape(escaped), false)
}

// appendBothWays searches for a path as it stands, and as path.Clean leaves it.
func (t *Tree) appendBothWays(found []uint32, p string, escaped bool) []uint32 {
	clean := path.Clean(p)
	if clean != p {
		found = t.root.search(found, p, escaped)
	}
	return t.root.search(found, strings.TrimSuffix(clean, "/"), escaped)
}

// search appends the patterns below n that match p, which is empty or begins with a slash.
func (n *node) search(found []uint32, p string, escaped bool) []uint32 {
	if n.rest != 0 {
		found = append(found, n.rest-1)
	}
	if p == "" {
		if n.exact != 0 {
			found = append(found, n.exact-1)
		}
		return found
	}
	segment, _, _ := strings.Cut(p[1:], "/")
	after := p[1+len(segment):]
	if child := n.literal(segment, escaped); child != nil {
		found = child.search(found, after, escaped)
	}
	isTrailingSlash := p == "/"
	if n.wildcard != nil && !isTrailingSlash {
		found = n.wildcard.search(found, after, escaped)
	}
	return found
}

func (n *node) literal(segment string, escaped bool) *node {
	if n.literals == nil {
		return nil
	}
	if escaped {
		segment = unescape(segment)
	}
	var room [128]byte
	return n.literals[string(appendLower(room[:0], segment))]
}

// unescape decodes s, or returns it as it is if an escape is broken.
func unescape(s string) string {
	if decoded, err := url.PathUnescape(s); err == nil {
		return decoded
	}
	return s
}

func appendLower(buf []byte, s string) []byte {
	buf = slices.Grow(buf, len(s))
	for _, c := range s {
		buf = utf8.AppendRune(buf, unicode.ToLower(c))
	}
	return buf
}
