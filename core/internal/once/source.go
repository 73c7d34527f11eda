package once

import (
	"strings"
)

// source names the request's route, as in "POST /orders/{id}/refunds". It is stored and logged,
// so it must not have the secrets that a path can.
func (c *Call) source() string {
	route := c.Route
	if route == "" || strings.HasSuffix(route, "/") { // A prefix can have any routes behind it.
		route = outline(c.Request.Path)
	}
	if strings.Contains(route, " ") { // A ServeMux's pattern can have the method.
		return route
	}
	return c.Request.Method + " " + route
}

// outline stands in for the pattern of a path. It has "*" for each segment that is not a short
// word in lower case or a version, and so may be an ID or a token.
func outline(path string) string {
	plain := true
	for segment := range strings.SplitSeq(path, "/") {
		plain = plain && isPlainSegment(segment)
	}
	if plain {
		return path
	}
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if !isPlainSegment(segment) {
			segments[i] = "*"
		}
	}
	return strings.Join(segments, "/")
}

func isPlainSegment(segment string) bool {
	const maxWord = 20
	isVersion := len(segment) == 2 && segment[0] == 'v' && '0' <= segment[1] && segment[1] <= '9'
	notInWord := func(r rune) bool { return (r < 'a' || r > 'z') && r != '-' && r != '_' }
	return isVersion || len(segment) <= maxWord && !strings.ContainsFunc(segment, notInWord)
}
