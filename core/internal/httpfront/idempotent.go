package httpfront

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay/core/internal/fingerprint"
	"github.com/belay/belay/core/internal/once"
	"github.com/belay/belay/core/internal/recorder"
	"github.com/belay/belay/core/internal/rpcwire"
	"github.com/belay/belay/core/internal/stored"
	"github.com/belay/belay/core/request"
)

// Idempotent is the Idempotent middleware.
type Idempotent struct {
	Front
	Guard *once.Guard
	// Key and KeyScope are the program's functions, if the guard's options ask for them.
	Key      func(r *http.Request, body []byte) (string, error)
	KeyScope func(*http.Request) string
}

// Handler is the rest of the chain.
type Handler interface {
	Serve(http.ResponseWriter, *http.Request) once.Failure
}

// Serve answers r from the store, refuses it, or calls handler once. For a request that is
// not guarded it does nothing. route is the pattern that matched r, or "".
func (m *Idempotent) Serve(route string, w http.ResponseWriter, r *http.Request, handler Handler) once.Served {
	if !m.Guard.Guards(r.Method) {
		return once.PassOn(r.Context())
	}
	x := &guarded{middleware: m, w: w, r: r, handler: handler}
	ctx, scope, _ := m.Settings.Enter(r.Context(), OriginOf(r))
	x.call.Scope, x.call.Exchange, x.call.Response = scope, x, &x.response
	x.protocol = rpcwire.Of(r)
	if x.protocol.Framed() {
		x.rpc = newRPCRecording(&x.response)
		x.call.Response = x.rpc
	}
	x.call.Route, x.call.ResponseHeader = route, w.Header()
	x.call.Request = fingerprint.Request{Method: r.Method, Path: sentPath(r), Query: r.URL.RawQuery, Header: r.Header}
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		x.call.Request.Certificate = r.TLS.PeerCertificates[0].Raw
	}
	return m.Guard.Serve(ctx, &x.call)
}

// sentPath returns the path with any prefix that [http.StripPrefix] has taken off.
func sentPath(r *http.Request) string {
	path := escapedPath(r)
	sent, _, _ := strings.Cut(r.RequestURI, "?")
	if strings.HasPrefix(sent, "/") && strings.HasSuffix(sent, path) {
		return sent
	}
	return path
}

// guarded is one HTTP request as a [once.Exchange].
type guarded struct {
	middleware *Idempotent
	w          http.ResponseWriter
	r          *http.Request
	handler    Handler

	call     once.Call
	body     bufferedBody
	response recorder.Buffer
	protocol rpcwire.Protocol
	rpc      *rpcRecording // nil unless the protocol has frames
}

// bufferedBody is a request's body, read ahead.
type bufferedBody struct{ bytes.Reader }

func (*bufferedBody) Close() error { return nil }

func (x *guarded) ReadBody(into *fingerprint.Request, limit int64) error {
	r := x.r
	into.Form = r.PostForm
	if r.MultipartForm != nil {
		into.Files = r.MultipartForm.File
	}
	if !hasBody(r) {
		into.Consumed = r.ContentLength > 0
		return nil
	}
	if r.ContentLength > limit {
		return TooLarge(limit)
	}

	check := beginBodyCheck(r)
	body, err := readUpTo(r, limit)
	if outer, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return TooLarge(outer.Limit)
	}
	into.Consumed = x.middleware.consumed(check, r, body, err)
	if !into.Consumed {
		if err != io.EOF { //nolint:errorlint // A wrapped EOF is a body that was cut short.
			return &request.Refusal{Status: http.StatusBadRequest, Code: request.CodeRequestUnreadable, Detail: "The request's body could not be read."}
		}
		into.Body = body
		into.Canonical = rpcwire.Canonical(r, x.protocol, body, limit)
	}
	x.body.Reset(body)
	r.Body = &x.body
	return nil
}

// readUpTo returns the body of r and the error that ended it, which is [io.EOF] if all
// went well.
func readUpTo(r *http.Request, limit int64) ([]byte, error) {
	// A client's word for the length is good for only so much memory.
	const maxTrusted = 64 << 10
	body := make([]byte, 0, min(max(r.ContentLength, 0), maxTrusted)+1)
	for {
		if len(body) == cap(body) {
			body = slices.Grow(body, max(len(body), 512))
		}
		n, err := r.Body.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
		if int64(len(body)) > limit {
			return nil, &http.MaxBytesError{Limit: limit}
		}
		if err != nil {
			return body, err
		}
	}
}

func (x *guarded) Key(body []byte) (string, error) {
	// A function that reads r.Body, as FormValue does, must leave it for the handler.
	defer x.body.Seek(0, io.SeekStart) //nolint:errcheck // The start is always there.
	return x.middleware.Key(x.r, body)
}

func (x *guarded) KeyScope() string { return x.middleware.KeyScope(x.r) }

func (x *guarded) Run(ctx context.Context, limit int) once.Failure {
	x.response.Begin(x.w, limit)
	inner := x.r.WithContext(ctx)
	defer Leave(x.r, inner)
	inner.Header = narrowEncodings(inner.Header)
	failure := x.handler.Serve(x.writer(), inner)
	if failure.Err == nil && x.rpc != nil {
		return x.rpc.failure(x.call.Scope)
	}
	return failure
}

// writer returns the writer that leads to the recording.
func (x *guarded) writer() http.ResponseWriter {
	if x.rpc != nil {
		return &x.rpc.writer
	}
	return &x.response
}

func (x *guarded) RecordRefusal(refusal *request.Refusal) {
	Refuse(x.writer(), x.r, x.call.Scope, refusal)
}

func (x *guarded) Refuse(refusal *request.Refusal) { Refuse(x.w, x.r, x.call.Scope, refusal) }

func (x *guarded) Replay(response stored.Response, refusal *request.Refusal) {
	plain := response.Unzip(x.r.Header["Accept-Encoding"])
	header := x.w.Header()
	header["Idempotent-Replayed"] = []string{"true"}
	stored.Apply(header, response.Edits)
	if refusal != nil {
		x.Refuse(refusal)
		return
	}
	x.w.WriteHeader(response.Status)
	// A write fails only if the client has gone.
	if plain != nil {
		_, _ = io.Copy(x.w, plain)
	} else if len(response.Body) > 0 {
		_, _ = x.w.Write(response.Body)
	}
}

func (x *guarded) Abort() {
	if !x.response.Hijacked() && underServer(x.r) {
		panic(http.ErrAbortHandler)
	}
}
