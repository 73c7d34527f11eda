// Package stored is the format in which a response is kept for replay.
//
// It is text up to the body, so that an operator can read a record:
//
//	belay/1 201
//	=Content-Type: application/json
//	+Vary: Origin
//	-X-Frame-Options
//	=Trailer:Digest: sha-256=9f86d0
//
//	{"id":7}
//
// The lines are what the handler did to the headers that outer middleware had
// set: "=" sets one, "+" adds a value and "-" removes one. A name that begins
// with "Trailer:" is a trailer's. A status followed by " omitted" marks a response
// whose body was not kept.
//
// Every release must read what an earlier one wrote.
package stored

import (
	"bytes"
	"errors"
	"net/textproto"
	"strconv"
	"strings"
)

const (
	magic   = "belay/1 "
	omitted = " omitted"
)

// The limits on a response. Within them, a sealed value fits in any store.
const (
	MaxHeader = 64 << 10
	MaxBody   = 3 << 20
)

// Op is what an [Edit] does.
type Op byte

// The edits.
const (
	Set    Op = '='
	Add    Op = '+'
	Remove Op = '-'
)

// Edit is one change to a response's header.
type Edit struct {
	Op          Op
	Name, Value string
}

// Response is what a handler sent.
type Response struct {
	Status int
	Edits  []Edit
	Body   []byte
	// Omitted says that the response had a body that was not kept.
	Omitted bool
}

// Append appends r in the stored format, without the edits that must not be
// replayed: cookies, and headers that describe one connection or one transfer.
func (r *Response) Append(dst []byte) []byte {
	var connection []string
	for _, e := range r.Edits {
		if e.Name == "Connection" {
			connection = append(connection, strings.Split(e.Value, ",")...)
		}
	}
	out := strconv.AppendInt(append(dst, magic...), int64(r.Status), 10)
	if r.Omitted {
		out = append(out, omitted...)
	}
	out = append(out, '\n')
	for _, e := range r.Edits {
		if !replayable(e.Name, connection) {
			continue
		}
		out = append(append(out, byte(e.Op)), e.Name...)
		if e.Op != Remove {
			// The server also sends a line break in a value as a space.
			out = append(append(out, ": "...), strings.ReplaceAll(e.Value, "\n", " ")...)
		}
		out = append(out, '\n')
	}
	return append(append(out, '\n'), r.Body...)
}

// WithoutBody returns the stored form of a response that is too large to keep: its status and its
// Location. That still keeps its effect from running again.
func WithoutBody(status int, header Snapshot) []byte {
	response := Response{Status: status, Omitted: true}
	location, _ := header.Get("Location")
	if len(location) > 0 && len(location[0]) <= MaxHeader {
		response.Edits = []Edit{{Op: Set, Name: "Location", Value: location[0]}}
	}
	return response.Append(nil)
}

// replayable takes the header's name and the list that Connection holds.
func replayable(name string, connection []string) bool {
	if name == "Content-Type" && connection == nil { // The commonest, for speed.
		return true
	}
	name = strings.TrimPrefix(name, TrailerPrefix)
	switch textproto.CanonicalMIMEHeaderKey(name) {
	case "", "Set-Cookie", "Set-Cookie2", "Content-Length", "Connection", "Keep-Alive", "Proxy-Authenticate",
		"Proxy-Authentication-Info", "Proxy-Authorization", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
		return false
	}
	for _, listed := range connection {
		if strings.EqualFold(strings.TrimSpace(listed), name) {
			return false
		}
	}
	return !strings.ContainsAny(name, ": \n")
}

// ErrFormat means that a value is not a response that this release can read.
var ErrFormat = errors.New("the stored value is not a response in a known format")

// Decode reads what [Response.Append] wrote. The body is a part of value.
func Decode(value []byte) (Response, error) {
	head, body, whole := bytes.Cut(value, []byte("\n\n"))
	if !whole || !bytes.HasPrefix(head, []byte(magic)) {
		return Response{}, ErrFormat
	}
	first, lines, _ := strings.Cut(string(head[len(magic):]), "\n")
	r := Response{Body: body, Edits: make([]Edit, 0, bytes.Count(head, []byte("\n")))}
	first, r.Omitted = strings.CutSuffix(first, omitted)
	status, err := strconv.Atoi(first)
	if err != nil || status < 100 || status > 999 {
		return Response{}, ErrFormat
	}
	r.Status = status
	for line := range strings.Lines(lines) {
		e := Edit{Op: Op(line[0])}
		var valued bool
		e.Name, e.Value, valued = strings.Cut(strings.TrimSuffix(line[1:], "\n"), ": ")
		wellFormed := valued && (e.Op == Set || e.Op == Add) || !valued && e.Op == Remove
		if !wellFormed {
			return Response{}, ErrFormat
		}
		r.Edits = append(r.Edits, e)
	}
	return r, nil
}
