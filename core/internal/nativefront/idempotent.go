package nativefront

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/belay/belay/core/internal/fingerprint"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/internal/once"
	"github.com/belay/belay/core/internal/stored"
	"github.com/belay/belay/core/request"
)

// Idempotent is the Idempotent middleware.
type Idempotent[C any] struct {
	Front[C]
	Guard *once.Guard
	// Key and KeyScope are the program's functions, if the guard's options ask for them.
	Key      func(C) (string, error)
	KeyScope func(C) string
}

// Serve answers a call from the store, refuses it, or runs the rest of the chain once. It returns
// the handler's error if the server is to answer that.
func (m *Idempotent[C]) Serve(ctx context.Context, c C) error {
	head := m.Head(c)
	ctx, scope, _ := m.Settings.Enter(ctx, head.Origin)
	if !m.guards(head) {
		if once.PassOn(ctx) == once.Answered {
			return nil
		}
		return m.Next(ctx, c)
	}
	x := &guarded[C]{middleware: m, c: c}
	x.response.transport, x.response.c = m.Transport, c
	x.call.Scope, x.call.Exchange, x.call.Response = scope, x, &x.response
	x.call.Route, x.call.ResponseHeader = m.Route(c), m.limitHeaders(ctx, c)
	x.call.Request = fingerprint.Request{
		Method:      head.Method,
		Path:        head.Path,
		Query:       head.Query,
		Header:      head.Header,
		Certificate: head.Certificate,
	}
	switch m.Guard.Serve(ctx, &x.call) {
	case once.Unguarded:
		return m.Next(ctx, c)
	case once.Failed:
		return x.err
	}
	return nil
}

// guards reports whether a request needs a key. In a protocol of typed messages every request is
// a POST, so there the list of methods can also name procedures.
func (m *Idempotent[C]) guards(head request.Head) bool {
	return m.Guard.Guards(head.Method) || m.Messages != nil && m.Guard.Guards(strings.ToUpper(head.Path))
}

// guarded is one call as a [once.Exchange].
type guarded[C any] struct {
	middleware *Idempotent[C]
	c          C
	err        error // the handler's

	call     once.Call
	response recording[C]
}

func (x *guarded[C]) ReadBody(into *fingerprint.Request, limit int64) error {
	body, err := x.middleware.Body(x.c, limit)
	if _, isRefusal := errors.AsType[*request.Refusal](err); isRefusal {
		return err
	}
	if err != nil {
		return &request.Refusal{Status: http.StatusBadRequest, Code: request.CodeRequestUnreadable, Detail: "The request's body could not be read.", Cause: err}
	}
	if int64(len(body)) > limit {
		return httpfront.TooLarge(limit)
	}
	into.Body = body
	return nil
}

func (x *guarded[C]) Key([]byte) (string, error) { return x.middleware.Key(x.c) }

func (x *guarded[C]) KeyScope() string { return x.middleware.KeyScope(x.c) }

func (x *guarded[C]) Run(ctx context.Context, limit int) once.Failure {
	m := x.middleware
	x.response.begin(limit)
	const acceptEncoding = "Accept-Encoding"
	accepted := x.call.Request.Header[acceptEncoding]
	if narrower := stored.NarrowEncodings(accepted); narrower != "" && m.SetRequestHeader != nil {
		m.SetRequestHeader(x.c, acceptEncoding, narrower)
		defer m.SetRequestHeader(x.c, acceptEncoding, strings.Join(accepted, ", "))
	}

	x.err = m.Next(ctx, x.c)
	x.response.status = m.Status(x.c, nil)
	if status := x.response.status; status != 0 && (status < 100 || status > 999) {
		panic(fmt.Sprintf("web: %d is not an HTTP status", status)) // It could not be replayed.
	}
	if x.err == nil {
		return once.Failure{}
	}
	if x.response.status >= http.StatusBadRequest {
		x.response.status = 0 // The server's answer to the error will take its place.
	}
	return once.Failure{Err: x.err, Status: m.Status(x.c, x.err), Render: x.answerError}
}

func (x *guarded[C]) answerError() {
	x.middleware.AnswerError(x.c, x.err)
	x.response.status = x.middleware.Status(x.c, nil)
}

func (x *guarded[C]) RecordRefusal(refusal *request.Refusal) {
	x.Refuse(refusal)
	x.response.status = x.middleware.Status(x.c, nil)
}

func (x *guarded[C]) Refuse(refusal *request.Refusal) {
	x.correctLimitHeaders()
	x.middleware.refuse(x.c, x.call.Scope, refusal)
}

// correctLimitHeaders shows the client that a retry was not charged.
func (x *guarded[C]) correctLimitHeaders() {
	if len(x.call.ResponseHeader) > 0 {
		x.middleware.setLimitHeaders(x.c, x.call.ResponseHeader)
	}
}

func (x *guarded[C]) Replay(response stored.Response, refusal *request.Refusal) {
	m := x.middleware
	if plain := response.Unzip(x.call.Request.Header["Accept-Encoding"]); plain != nil {
		response.Body, _ = io.ReadAll(plain) // A damaged body is sent as far as it goes, as over net/http.
	}
	x.correctLimitHeaders()
	header := m.Response(x.c, 0).Header
	header["Idempotent-Replayed"] = []string{"true"}
	stored.Apply(header, response.Edits)
	delete(header, "Trailer") // Only net/http needs trailers to be declared.
	if refusal != nil {
		m.Respond(x.c, request.Response{Header: header})
		x.Refuse(refusal)
		return
	}
	m.Respond(x.c, request.Response{Status: response.Status, Header: header, Body: response.Body})
}

// Abort is never called, since nothing is sent before the middleware returns.
func (x *guarded[C]) Abort() {}

// recording is a [once.Recording] of a response that lies in the server's own memory.
type recording[C any] struct {
	transport *request.Transport[C]
	c         C

	outer  map[string][]string // the header as the handler found it
	limit  int                 // of the body that is stored
	status int                 // zero until the handler has answered
}

func (r *recording[C]) begin(limit int) {
	r.outer = r.transport.Response(r.c, 0).Header
	r.limit = limit
}

func (r *recording[C]) Status() int { return r.status }

func (r *recording[C]) WriteHeader(status int) {
	if r.status == 0 {
		r.status = status
	}
}

func (r *recording[C]) Encode() []byte {
	response := r.transport.Response(r.c, r.limit)
	var outer, final stored.Snapshot
	outer.Take(r.outer)
	final.Take(response.Header)
	if response.Partial || len(response.Body) > r.limit {
		return stored.WithoutBody(r.status, final)
	}
	edits := stored.AppendEdits(nil, outer, final)
	edits = stored.AppendTrailers(edits, outer, response.Header)
	whole := stored.Response{Status: r.status, Edits: edits, Body: response.Body}
	value := whole.Append(nil)
	if len(value)-len(response.Body) > stored.MaxHeader {
		return stored.WithoutBody(r.status, final)
	}
	return value
}

func (r *recording[C]) Discard() {
	r.transport.Respond(r.c, request.Response{Header: maps.Clone(r.outer)})
	r.status = 0
}

func (r *recording[C]) Restart() { r.Discard() }

// Yield keeps the headers of a handler that wrote no status. They are meant for the server's
// answer to its error, as Retry-After is.
func (r *recording[C]) Yield() {
	if r.status != 0 {
		r.Discard()
	}
}

// The server sends the response when the middleware returns, and no sooner. So there is nothing
// to pass on, to free or to interrupt.

func (*recording[C]) Sent() bool { return false }
func (*recording[C]) Send()      {}
func (*recording[C]) Release()   {}
func (*recording[C]) Interrupt() {}
