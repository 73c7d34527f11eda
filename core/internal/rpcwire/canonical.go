package rpcwire

import (
	"bytes"
	"net/http"
	"slices"
	"strings"
)

// maxDepth is how many levels of nested messages Canonical looks into.
const maxDepth = 32

// Canonical returns the body of r, a request in protocol p, in a form that is the same on each
// try. It returns nil if body is in that form already, or is not protobuf. limit bounds what a
// compressed body unpacks to. Fingerprints are stored, so the form never changes.
//
// A client marshals its message again for each try, and writes a map's entries in a random
// order. Belay has no schema here, so it knows a map by its shape on the wire: a run of fields
// with one number, each holding only a field 1, the key, and a field 2, the value. It sorts
// such runs. A list of messages with just those two fields has the same shape, so a request
// that differs from another only in the order of such a list counts as the same request.
func Canonical(r *http.Request, p Protocol, body []byte, limit int64) []byte {
	if p == None || p == GRPCWebText || strings.Contains(strings.ToLower(first(r.Header, "Content-Type")), "json") {
		return nil
	}
	var canonical []byte
	var ok bool
	switch {
	case p.Framed():
		canonical, ok = canonicalFrames(body, limit)
	case first(r.Header, "Content-Encoding") == "gzip":
		canonical, ok = gunzip(body, limit)
		sortMaps(canonical, 1)
	default:
		canonical, ok = bytes.Clone(body), true
		sortMaps(canonical, 1)
	}
	if !ok || bytes.Equal(canonical, body) {
		return nil
	}
	return canonical
}

func canonicalFrames(body []byte, limit int64) (canonical []byte, ok bool) {
	for len(body) > 0 {
		flags := body[0] &^ compressed
		var payload []byte
		payload, body, ok = cutFrame(body, limit-int64(len(canonical)))
		if !ok {
			return nil, false
		}
		canonical = appendFrame(canonical, flags, payload)
		sortMaps(canonical[len(canonical)-len(payload):], 1)
	}
	return canonical, true
}

// sortMaps sorts the maps of a marshalled message in place, the innermost first. It leaves
// bytes that are not a message as they are.
func sortMaps(wire []byte, depth int) {
	if depth > maxDepth {
		return
	}
	fields, _ := splitFields(wire)
	for _, f := range fields {
		sortMaps(f.content, depth+1)
	}
	for len(fields) > 0 {
		count, size := 0, 0
		for count < len(fields) && fields[count].number == fields[0].number {
			size += len(fields[count].whole)
			count++
		}
		if run := fields[:count]; count > 1 && isMap(run) {
			sortRun(run, wire[:size])
		}
		fields, wire = fields[count:], wire[size:]
	}
}

// isMap reports whether each field of run is a map's entry, with a key of its own.
func isMap(run []field) bool {
	keys := make(map[string]bool)
	for _, f := range run {
		key, ok := keyOfEntry(f)
		if !ok || keys[key] {
			return false
		}
		keys[key] = true
	}
	return true
}

// keyOfEntry returns the marshalled key of a map's entry. Some libraries leave out a key or
// a value that is zero.
func keyOfEntry(entry field) (key string, ok bool) {
	parts, ok := splitFields(entry.content)
	if !ok || entry.content == nil {
		return "", false
	}
	if len(parts) > 0 && parts[0].number == 1 {
		key, parts = string(parts[0].whole), parts[1:]
	}
	if len(parts) > 0 && parts[0].number == 2 {
		parts = parts[1:]
	}
	return key, len(parts) == 0
}

// sortRun rewrites wire, the memory of run, with the fields in the order of their bytes.
func sortRun(run []field, wire []byte) {
	slices.SortFunc(run, func(a, b field) int { return bytes.Compare(a.whole, b.whole) })
	sorted := make([]byte, 0, len(wire))
	for _, f := range run {
		sorted = append(sorted, f.whole...)
	}
	copy(wire, sorted)
}
