package once

import (
	"strings"
)

// source names the request's route, as in "POST /orders/{id}/refunds". It is stored and logged,
// so it must not have the secrets that a path can.
func (c *Call) source() string {
	isPattern := c.Route != "" && !strings.HasSuffix(c.Route, "/") // A prefix can have any routes behind it.
	switch {
	case c.sourceName != "":
	case !isPattern:
		c.sourceName = outline(c.Request.Method, c.Request.Path)
	case strings.Contains(c.Route, " "): // A ServeMux's pattern can have the method.
		c.sourceName = c.Route
	default:
		c.sourceName = c.Request.Method + " " + c.Route
	}
	return c.sourceName
}

// outline stands in for the pattern of a path. It has "*" for each segment that is not a short
// word in lower case or a version, and so may be an ID or a token.
func outline(method, path string) string {
	text := append(append(make([]byte, 0, 128), method...), ' ')
	for {
		segment, rest, more := strings.Cut(path, "/")
		if !isPlainSegment(segment) {
			segment = "*"
		}
		text = append(text, segment...)
		if !more {
			return string(text)
		}
		text, path = append(text, '/'), rest
	}
}

func isPlainSegment(segment string) bool {
	const maxWord = 20
	if len(segment) == 2 && segment[0] == 'v' && '0' <= segment[1] && segment[1] <= '9' {
		return true
	}
	for _, c := range []byte(segment) {
		if (c < 'a' || c > 'z') && c != '-' && c != '_' {
			return false
		}
	}
	return len(segment) <= maxWord
}
