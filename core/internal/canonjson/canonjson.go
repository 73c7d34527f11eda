// Package canonjson rewrites JSON so that equal documents have equal bytes.
//
// The canonical form has no white space, members in the order of their names,
// and no escape that it can do without. Numbers stay as written, so none is
// rounded. Members that share a name stay in order, because decoders differ on
// which one counts.
//
// Stored fingerprints are hashes of this form. It must never change.
package canonjson

import (
	"bytes"
	"slices"
	"strings"
)

// MaxDepth is how deep objects and arrays can nest.
const MaxDepth = 100

// Encoder holds scratch memory between calls. The zero Encoder is ready for use,
// by one goroutine at a time.
type Encoder struct {
	src     []byte
	pos     int
	out     []byte
	members []member // of every open object, innermost last
}

// member is where `"name":value` stands in the output.
type member struct{ start, colon, end int }

// Append appends the canonical form of src to dst. It returns dst and false if
// src is not one JSON value, or nests past [MaxDepth].
//
// Members at the paths in omit are left out. A path is names joined by dots, and
// passes through an array to each of its elements.
func (e *Encoder) Append(dst, src []byte, omit []string) ([]byte, bool) {
	e.src, e.pos, e.out, e.members = src, 0, dst, e.members[:0]
	ok := e.value(0, omit)
	e.peek()
	out := e.out
	e.src, e.out = nil, nil
	if !ok || e.pos < len(src) {
		return dst, false
	}
	return out, true
}

// peek skips white space and returns the next byte, or zero at the end.
func (e *Encoder) peek() byte {
	for ; e.pos < len(e.src); e.pos++ {
		c := e.src[e.pos]
		isSpace := c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r')
		if !isSpace {
			return c
		}
	}
	return 0
}

// skip passes over c, if that is the next byte after white space.
func (e *Encoder) skip(c byte) bool {
	if e.peek() != c {
		return false
	}
	e.pos++
	return true
}

func (e *Encoder) value(depth int, omit []string) bool {
	switch e.peek() {
	case '{':
		return depth < MaxDepth && e.object(depth+1, omit)
	case '[':
		return depth < MaxDepth && e.array(depth+1, omit)
	case '"':
		return e.string()
	case 't':
		return e.literal("true")
	case 'f':
		return e.literal("false")
	case 'n':
		return e.literal("null")
	}
	return e.number()
}

func (e *Encoder) array(depth int, omit []string) bool {
	e.pos++
	e.out = append(e.out, '[')
	for first := true; !e.skip(']'); first = false {
		if !first {
			if !e.skip(',') {
				return false
			}
			e.out = append(e.out, ',')
		}
		if !e.value(depth, omit) {
			return false
		}
	}
	e.out = append(e.out, ']')
	return true
}

func (e *Encoder) object(depth int, omit []string) bool {
	e.pos++
	e.out = append(e.out, '{')
	base := len(e.members)
	for first := true; !e.skip('}'); first = false {
		if !first && !e.skip(',') {
			return false
		}
		before := len(e.out)
		if len(e.members) > base {
			e.out = append(e.out, ',')
		}
		start := len(e.out)
		if e.peek() != '"' || !e.string() || !e.skip(':') {
			return false
		}
		colon := len(e.out)
		omitted, below := descend(omit, e.out[start+1:colon-1])
		e.out = append(e.out, ':')
		if !e.value(depth, below) {
			return false
		}
		if omitted {
			e.out = e.out[:before]
		} else {
			e.members = append(e.members, member{start, colon, len(e.out)})
		}
	}
	e.sort(e.members[base:])
	e.members = e.members[:base]
	e.out = append(e.out, '}')
	return true
}

// descend reports whether a path ends at name, and returns the rest of those
// that go on below it.
func descend(paths []string, name []byte) (ends bool, below []string) {
	for _, path := range paths {
		if len(path) < len(name) || path[:len(name)] != string(name) {
			continue
		}
		if len(path) == len(name) {
			return true, nil
		}
		if rest, ok := strings.CutPrefix(path[len(name):], "."); ok {
			below = append(below, rest)
		}
	}
	return false, below
}

// sort puts in order the members with which the output ends.
func (e *Encoder) sort(members []member) {
	out := e.out
	byName := func(a, b member) int {
		if order := bytes.Compare(out[a.start+1:a.colon-1], out[b.start+1:b.colon-1]); order != 0 {
			return order
		}
		return a.start - b.start
	}
	if slices.IsSortedFunc(members, byName) {
		return
	}
	start, end := members[0].start, len(out)
	slices.SortFunc(members, byName)
	for _, m := range members {
		e.out = append(append(e.out, out[m.start:m.end]...), ',')
	}
	copy(e.out[start:end], e.out[end:])
	e.out = e.out[:end]
}
