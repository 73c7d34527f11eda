// Package fingerprint hashes what a request means, leaving out how it
// happened to be written.
//
// The method, the path, the query's fields in order of name, and the body are written one after
// another, each with its length before it, so that no two requests give the same text. A JSON body
// is written in the form of package canonjson, a form as its fields, and any other body as it is.
// A request that has no caller also has its credentials written, so that another user who sends
// the same idempotency key gets a mismatch and not a replay.
//
// Fingerprints are stored, and a retry that reaches a later release must still
// match. What is hashed under a version never changes.
package fingerprint

import (
	"encoding/binary"
	"hash"
	"mime/multipart"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/core/internal/canonjson"
)

// version is the first byte of a fingerprint. The digest follows.
const version = 1

// maxDigest is how much of a longer digest is kept.
const maxDigest = 32

// maxPooled is the most scratch memory that is kept for the next request.
const maxPooled = 64 << 10

// Request is the parts of a request that can enter its fingerprint.
type Request struct {
	// Path and Query are percent-encoded, as they were sent.
	Method, Path, Query string
	// Header has canonical names.
	Header map[string][]string
	// Certificate is the client's, in DER, if it has one.
	Certificate []byte

	Body []byte
	// Canonical, unless it is nil, is another form of Body that stays the same from one try
	// to the next. [Hasher.Sum] ignores it.
	Canonical []byte
	// Consumed says that earlier middleware read the body and did not put it back. Body is
	// then empty.
	Consumed bool
	// Form and Files are what earlier middleware parsed from the body, if it did. They
	// stand in for a Body that is empty.
	Form  map[string][]string
	Files map[string][]*multipart.FileHeader
}

// Route returns the method and the path, as in "POST /orders/7/refunds".
func (r *Request) Route() string { return r.Method + " " + r.Path }

// Hasher makes fingerprints. It is safe for concurrent use once its fields are set.
type Hasher struct {
	// New makes the hash.
	New func() hash.Hash
	// Omit is the query parameters, form fields and JSON paths to leave out.
	Omit []string
	// OmitBody leaves out the whole body.
	OmitBody bool

	pool sync.Pool
}

type scratch struct {
	hash   hash.Hash
	text   []byte
	fields []field
	json   canonjson.Encoder
}

// Sum appends to dst the fingerprint of r. That of an anonymous request covers its
// credentials.
func (h *Hasher) Sum(dst []byte, r *Request, anonymous bool) ([]byte, error) {
	s, ok := h.pool.Get().(*scratch)
	if !ok {
		s = &scratch{hash: h.New()}
	}
	s.text = appendText(appendText(s.text[:0], r.Method), r.Path)
	s.addFields(appendPairs(s.fields, r.Query), h.Omit)
	if anonymous {
		s.fields = appendCredentials(s.fields, r)
	}
	s.addFields(s.fields, nil)

	var raw []byte
	if !h.OmitBody {
		var err error
		raw, err = s.addBody(r, h.Omit)
		if err != nil {
			return nil, err
		}
	}
	s.hash.Reset()
	s.hash.Write(s.text)
	s.hash.Write(raw)
	s.text = s.hash.Sum(s.text[:0])
	dst = append(append(dst, version), s.text[:min(len(s.text), maxDigest)]...)
	if cap(s.text) <= maxPooled {
		h.pool.Put(s)
	}
	return dst, nil
}

// addBody adds the body's kind and its canonical form. A body that has none is
// returned, to be hashed as it is.
func (s *scratch) addBody(r *Request, omit []string) (raw []byte, err error) {
	media := mediaOf(r)
	if media.mayBeJSON(r.Body) {
		if text, ok := s.json.Append(append(s.text, 'j'), r.Body, omit); ok {
			s.text = text
			return nil, nil
		}
	}
	fields, ok, err := appendForm(s.fields, r, media)
	if !ok {
		s.text = append(s.text, 'r')
		return r.Body, err
	}
	s.text = append(s.text, 'f')
	s.addFields(fields, omit)
	return nil, nil
}

// addFields adds the fields by name, and keeps their memory as scratch. Those of
// one name stay in order, as they are a list.
func (s *scratch) addFields(fields []field, omit []string) {
	if len(fields) > 0 {
		slices.SortStableFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
		for _, f := range fields {
			if !slices.Contains(omit, f.name) {
				s.text = appendText(appendText(appendText(append(s.text, 1), f.name), f.header), f.value)
			}
		}
		clear(fields)
		s.fields = fields[:0]
	}
	s.text = append(s.text, 0)
}

func appendText(dst []byte, text string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}
