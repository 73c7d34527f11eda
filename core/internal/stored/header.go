package stored

import (
	"iter"
	"net/textproto"
	"slices"
	"strings"
)

// Snapshot is a response's header at one moment, sorted by name.
type Snapshot []headerField

type headerField struct {
	name   string
	values []string
}

// Take replaces s with what header holds now.
func (s *Snapshot) Take(header map[string][]string) {
	s.Clear()
	if len(header) == 0 {
		return
	}
	for name, values := range header {
		*s = append(*s, headerField{name, values})
	}
	slices.SortFunc(*s, func(a, b headerField) int { return strings.Compare(a.name, b.name) })
}

// Clear empties s, and keeps its memory.
func (s *Snapshot) Clear() {
	clear(*s)
	*s = (*s)[:0]
}

// Get returns the values of a field, and whether s has the field.
func (s Snapshot) Get(name string) (values []string, ok bool) {
	i, ok := slices.BinarySearchFunc(s, name, func(f headerField, name string) int { return strings.Compare(f.name, name) })
	if !ok {
		return nil, false
	}
	return s[i].values, true
}

// Matches reports whether header holds just what s does.
func (s Snapshot) Matches(header map[string][]string) bool {
	differs := func(f headerField) bool { return !slices.Equal(f.values, header[f.name]) }
	return len(s) == len(header) && !slices.ContainsFunc(s, differs)
}

// Restore makes header hold just what s does.
func (s Snapshot) Restore(header map[string][]string) {
	clear(header)
	for _, f := range s {
		header[f.name] = f.values
	}
}

// AppendEdits appends what a handler did to outer, the header that it was given, to make
// final. Only that is stored, since outer middleware runs again for a replay.
func AppendEdits(edits []Edit, outer, final Snapshot) []Edit {
	for _, f := range final {
		before, _ := outer.Get(f.name)
		extendsOuter := len(before) > 0 && len(before) <= len(f.values) && slices.Equal(before, f.values[:len(before)])
		switch {
		case strings.HasPrefix(f.name, TrailerPrefix): // AppendTrailers has its last value.
		case len(f.values) == 0:
			edits = append(edits, Edit{Op: Remove, Name: f.name})
		case f.name == ContentEncoding: // The handler never saw the outer one.
			edits = AppendValues(edits, Set, f.name, f.values)
		case extendsOuter:
			edits = AppendValues(edits, Add, f.name, f.values[len(before):])
		case len(before) == 0 && f.name == "Vary": // Outer middleware may set it for a retry.
			edits = AppendValues(edits, Add, f.name, f.values)
		default:
			edits = AppendValues(edits, Set, f.name, f.values)
		}
	}
	for _, f := range outer {
		_, kept := final.Get(f.name)
		if !kept && f.name != ContentEncoding {
			edits = append(edits, Edit{Op: Remove, Name: f.name})
		}
	}
	return edits
}

// AppendValues appends one edit for each value of a field. The first has op, and the
// others add to it.
func AppendValues(edits []Edit, op Op, name string, values []string) []Edit {
	for _, value := range values {
		edits = append(edits, Edit{Op: op, Name: name, Value: value})
		op = Add
	}
	return edits
}

// TrailerPrefix begins the name of an edit that sets a trailer. It is net/http's own
// prefix, so [Apply] needs no special case to have a server send one.
const TrailerPrefix = "Trailer:"

// HasTrailers reports whether s declares or holds any trailer.
func (s Snapshot) HasTrailers() bool {
	return slices.ContainsFunc(s, func(f headerField) bool { return f.name == "Trailer" || strings.HasPrefix(f.name, TrailerPrefix) })
}

// TrailerKeys yields the keys under which header holds trailers: those that its Trailer
// field declares, and those that have [TrailerPrefix].
func TrailerKeys(header map[string][]string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, line := range header["Trailer"] {
			for name := range strings.SplitSeq(line, ",") {
				if !yield(textproto.CanonicalMIMEHeaderKey(strings.TrimSpace(name))) {
					return
				}
			}
		}
		for key := range header {
			if strings.HasPrefix(key, TrailerPrefix) && !yield(key) {
				return
			}
		}
	}
}

// AppendTrailers appends the trailers that a handler left in header, apart from those
// that outer middleware had set.
func AppendTrailers(edits []Edit, outer Snapshot, header map[string][]string) []Edit {
	for key := range TrailerKeys(header) {
		before, _ := outer.Get(key)
		if !slices.Equal(before, header[key]) {
			name := textproto.CanonicalMIMEHeaderKey(strings.TrimPrefix(key, TrailerPrefix))
			edits = AppendValues(edits, Set, TrailerPrefix+name, header[key])
		}
	}
	return edits
}

// Apply makes the edits to header, and declares the trailers among them.
func Apply(header map[string][]string, edits []Edit) {
	values := make([]string, len(edits)) // One allocation serves them all.
	for i, e := range edits {
		switch {
		case e.Op == Remove:
			header[e.Name] = nil // A nil value also stops the server from adding its own.
		case e.Op == Add && len(header[e.Name]) > 0:
			header[e.Name] = append(slices.Clip(header[e.Name]), e.Value)
		default:
			values[i] = e.Value
			header[e.Name] = values[i : i+1 : i+1]
		}
		// If a header of the same name were declared, it would be sent again as a trailer.
		trailer, isTrailer := strings.CutPrefix(e.Name, TrailerPrefix)
		if isTrailer && e.Op == Set && len(header[trailer]) == 0 {
			header["Trailer"] = append(slices.Clip(header["Trailer"]), trailer)
		}
	}
}
