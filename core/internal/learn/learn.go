// Package learn finds the secrets in the body of a request or a message, so that
// they are masked for the rest of that request, under any key or none.
//
// The outermost middleware calls [Open], which gives the request's context a set
// that can grow. Whatever reads the body passes the bytes to a [Body]. Every
// logger and redactor that came from the context, even earlier, then knows the
// values that stood under sensitive keys.
//
// A Body reads JSON, URL-encoded forms and multipart forms as they stream past. It
// keeps no more of the body than the name or value that it is in. It does not
// check the syntax, because the secrets of a malformed body are the likeliest to
// be quoted in an error.
package learn

import (
	"bytes"
	"context"
	"mime"
	"strings"

	"github.com/belay/belay/core/internal/valueset"
)

// The limits on what is read.
const (
	// MaxBody is how many bytes at the start of a body are searched.
	MaxBody = 1 << 20
	// maxDepth is how many levels of JSON have their names followed. A name that
	// lies deeper is judged as if it were at that level.
	maxDepth = 64
	// maxText is the most that is kept of one name or value, before decoding.
	maxText = 3 * valueset.MaxLen
)

// Field is redact.Field, which this package cannot name because package redact
// imports it.
type Field[F any] interface {
	Child(name string) F
	Sensitive() bool
	Hides(value string) bool
}

// Open returns a context that has the secrets of ctx and these, and can learn more.
func Open(ctx context.Context, secrets ...string) context.Context {
	return valueset.NewContext(ctx, valueset.FromContext(ctx).Open(secrets...))
}

// Body learns the secrets of one body. A nil Body learns nothing. It is not safe
// for concurrent use, but logging can run beside it.
type Body struct {
	parser parser
	room   int
}

// parser reads one format. It gets the body in pieces of any size.
type parser interface {
	write(p []byte)
	// end is called when the body is complete.
	end()
}

// NewBody returns a Body that adds secrets to ctx, or nil if ctx does not come
// from [Open]. The record is the Record of the service's redactor.
func NewBody[F Field[F]](ctx context.Context, record F, contentType string) *Body {
	set := valueset.FromContext(ctx)
	if !set.IsOpen() {
		return nil
	}
	return newBody(record, contentType, set.Learn)
}

func newBody[F Field[F]](record F, contentType string, found func(string)) *Body {
	return &Body{parser: &undecided[F]{sink: sink[F]{record, found}, contentType: contentType}, room: MaxBody}
}

// Add reads the next bytes of the body. It does not keep p.
func (b *Body) Add(p []byte) {
	if b == nil || b.parser == nil {
		return
	}
	b.parser.write(p[:min(len(p), b.room)])
	b.room -= len(p)
	if b.room < 0 {
		b.parser = nil
	}
}

// End says that the body is complete, which ends the last value of a form.
func (b *Body) End() {
	if b != nil && b.parser != nil {
		b.parser.end()
		b.parser = nil
	}
}

// Whole returns a context that knows the secrets of a complete body. If ctx comes
// from [Open] it learns them, and is itself the result.
func Whole[F Field[F]](ctx context.Context, record F, contentType string, body []byte) context.Context {
	if len(body) < valueset.MinLen {
		return ctx
	}
	b := newBody(record, contentType, func(value string) {
		if !valueset.FromContext(ctx).IsOpen() {
			ctx = Open(ctx)
		}
		valueset.FromContext(ctx).Learn(value)
	})
	b.Add(body)
	b.End()
	return ctx
}

// sink receives the names and values that a parser finds.
type sink[F Field[F]] struct {
	record F
	found  func(string)
}

// offer learns value if the name of its field makes it a secret.
func (s *sink[F]) offer(field F, value string) {
	if len(value) < valueset.MinLen || !field.Hides(value) {
		return
	}
	s.found(value)
	if scheme, token, ok := strings.Cut(value, " "); ok && strings.EqualFold(scheme, "Bearer") {
		s.found(token)
	}
}

// fieldOf returns the field for a name in a form, such as user[card][number].
func (s *sink[F]) fieldOf(name string) F {
	field := s.record
	for part := range strings.FieldsFuncSeq(name, func(c rune) bool { return c == '[' || c == ']' }) {
		field = field.Child(part)
	}
	return field
}

// undecided chooses a parser when it has seen the first byte that is not space.
// A body that begins like JSON is read as JSON whatever its type, because clients
// such as curl send JSON as a form, and handlers decode it all the same.
type undecided[F Field[F]] struct {
	sink[F]
	contentType string
	decided     bool
	chosen      parser // nil for a format that is not read
}

func (u *undecided[F]) write(p []byte) {
	if !u.decided {
		const spaceAndByteOrderMark = " \t\r\n\xef\xbb\xbf"
		for len(p) > 0 && strings.IndexByte(spaceAndByteOrderMark, p[0]) >= 0 {
			p = p[1:]
		}
		if len(p) == 0 {
			return
		}
		u.chosen = u.choose(p[0])
		u.decided = true
	}
	if u.chosen != nil {
		u.chosen.write(p)
	}
}

func (u *undecided[F]) choose(first byte) parser {
	if first == '{' || first == '[' {
		return &jsonParser[F]{sink: u.sink, field: u.record}
	}
	switch media, params, _ := mime.ParseMediaType(u.contentType); media {
	case "application/x-www-form-urlencoded":
		return &formParser[F]{sink: u.sink}
	case "multipart/form-data":
		return &multipartParser[F]{sink: u.sink, delimiter: []byte("--" + params["boundary"])}
	}
	return nil
}

func (u *undecided[F]) end() {
	if u.chosen != nil {
		u.chosen.end()
	}
}

// appendLimited appends as much of p as keeps text within maxText.
func appendLimited(text, p []byte) []byte {
	return append(text, p[:min(len(p), maxText-len(text))]...)
}

// cutByte is bytes.Cut for a separator of one byte.
func cutByte(p []byte, separator byte) (before, after []byte, found bool) {
	return bytes.Cut(p, []byte{separator})
}
