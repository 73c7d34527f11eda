package access

import (
	"net/url"
	"strings"

	"github.com/belay/belay/core/redact"
)

// minTokenLen is the length from which a segment that no route names can be a token.
const minTokenLen = 12

// maskPath masks the secrets that only their place in a path gives away.
//
// It walks the route and the path together, one segment at a time. A segment that the
// route calls by a sensitive name, as in /reset/{token} or /reset/:token, is masked.
//
// Sometimes the route says nothing of a segment. The request may have been refused before
// it was routed, or the route may be a prefix such as /api/ with another router behind it,
// or the path may not line up with the route. From there on, every segment that looks like
// a token is masked.
func maskPath(f redact.Field, route, path string) string {
	if route == path {
		return path
	}
	out := pathEditor{path: path}
	_, patterns, more := strings.Cut(route, "/") // What comes before the slash is a host.
	at := strings.IndexByte(path, '/') + 1
	for more && at < len(path) {
		var pattern string
		pattern, patterns, more = strings.Cut(patterns, "/")
		end := segmentEnd(path, at)
		name, takesRest := parameterOf(pattern)
		if name == "" && !strings.EqualFold(pattern, path[at:end]) { // Fiber routes in any letter case.
			break
		}
		if takesRest {
			end = len(path)
		}
		if name != "" && f.Child(name).Sensitive() {
			out.mask(f.Child(name), at, end)
		}
		at = end + 1
	}

	for at < len(path) {
		end := segmentEnd(path, at)
		if looksLikeToken(path[at:end]) {
			out.mask(tokenField(f), at, end)
		}
		at = end + 1
	}
	return out.String()
}

// tokenField returns a field whose every value is masked. It tries a second name because a
// service can exempt the first, as one that deals in currencies does.
func tokenField(f redact.Field) redact.Field {
	if token := f.Child("token"); token.Sensitive() {
		return token
	}
	return f.Child("secret")
}

func segmentEnd(path string, at int) int {
	if slash := strings.IndexByte(path[at:], '/'); slash >= 0 {
		return at + slash
	}
	return len(path)
}

// parameterOf returns the name of the parameter in one segment of a route, or "", and
// whether the parameter takes the rest of the path. It knows {name}, {name...},
// {name:regexp}, :name and *name, also with other text around them.
func parameterOf(pattern string) (name string, takesRest bool) {
	start := 0
	for start < len(pattern) && pattern[start] != '{' && pattern[start] != ':' && pattern[start] != '*' {
		start++
	}
	if start == len(pattern) {
		return "", false
	}
	end := start + 1
	for end < len(pattern) && !endsName(pattern[end]) {
		end++
	}
	return pattern[start+1 : end], pattern[start] == '*' || strings.HasSuffix(pattern, "...}")
}

func endsName(c byte) bool {
	return c == '}' || c == ':' || c == '.' || c == '?' || c == '<' || c == '$'
}

// looksLikeToken reports whether a segment is long, and mixes letters and digits.
func looksLikeToken(segment string) bool {
	if plain, err := url.PathUnescape(segment); err == nil {
		segment = plain
	}
	return len(segment) >= minTokenLen && strings.ContainsFunc(segment, isLetter) && strings.ContainsFunc(segment, isDigit)
}

// pathEditor replaces parts of a path, from left to right. It allocates nothing until the
// first replacement.
type pathEditor struct {
	path   string
	edited []byte // stands for path[:done]
	done   int
}

func (e *pathEditor) mask(f redact.Field, from, to int) {
	if masked, changed := f.Text(e.path[from:to]); changed {
		e.edited = append(append(e.edited, e.path[e.done:from]...), masked...)
		e.done = to
	}
}

func (e *pathEditor) String() string {
	if e.done == 0 {
		return e.path
	}
	return string(e.edited) + e.path[e.done:]
}
