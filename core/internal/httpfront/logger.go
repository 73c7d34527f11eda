package httpfront

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"runtime/debug"

	"github.com/belay/belay/core/internal/access"
	"github.com/belay/belay/core/internal/recorder"
	"github.com/belay/belay/core/internal/rpcwire"
	"github.com/belay/belay/core/request"
)

// Logger is the Logger middleware. The functions can be nil.
type Logger struct {
	access.Log
	Attrs []func(*http.Request) []slog.Attr
	Skip  func(*http.Request) bool
	Route func(*http.Request) string
}

// Exchange is one request and its response, under a [Logger].
type Exchange struct {
	// Writer is the writer to give to the handler.
	Writer recorder.Observer

	logger *Logger
	outer  *http.Request   // the one given to Begin
	rpc    *rpcwire.Writer // nil unless the request has frames
	entry  access.Entry
	body   watchedBody
	id     [1]string // the memory of the response's header
}

// Begin starts e, and returns the request to give to the handler.
func (l *Logger) Begin(e *Exchange, w http.ResponseWriter, r *http.Request) *http.Request {
	e.logger, e.outer, e.Writer.ResponseWriter = l, r, w
	e.rpc = watchRPC(w, r)
	if e.rpc != nil {
		e.Writer.ResponseWriter = e.rpc
	}
	withBody := hasBody(r)
	ctx := l.Log.Begin(r.Context(), &e.entry, access.Arrival{Origin: OriginOf(r), Query: r.URL.RawQuery, HasBody: withBody})
	if withBody {
		ctx = context.WithValue(ctx, watchedBodyKey{}, &e.body)
	}
	r = r.WithContext(ctx)
	e.id[0] = e.entry.Scope().ID()
	w.Header()[access.IDHeader] = e.id[:]

	e.entry.Skipped = l.Skip != nil && l.Skip(r)
	e.Writer.Body = e.entry.ResponseBody()
	if withBody {
		e.body.ReadCloser, e.body.length = r.Body, r.ContentLength
		e.body.logged = e.entry.RequestBody(ctx, r.Header)
		r.Body = &e.body
	}
	return r
}

// Outcome is what an adapter knows when the handler has ended. Package web has a twin
// that documents it.
type Outcome struct {
	Route  string
	Err    error
	Panic  any
	Status int
	Sent   bool
}

// End writes the access record of r, which is the request as the handler left it. After a
// panic it sends a 500 or, if the response has begun, aborts the connection.
func (e *Exchange) End(r *http.Request, o Outcome) {
	defer Leave(e.outer, r)
	w := &e.Writer
	// A framework reports 200 for a connection that was hijacked with no status.
	frameworkKnowsStatus := o.Sent && !recorder.Informational(o.Status) && (!w.Hijacked || o.Status != http.StatusOK)
	if frameworkKnowsStatus {
		w.Status = o.Status
	}

	summary := access.Summary{Route: o.Route, Err: o.Err}
	if o.Panic != nil {
		e.answerPanic(r, o.Panic, &summary)
	}
	switch {
	case w.Hijacked:
		w.NoteStatus(http.StatusSwitchingProtocols)
	case summary.Aborted:
		w.NoteStatus(http.StatusInternalServerError)
	case !recorder.Informational(o.Status):
		w.NoteStatus(o.Status)
	default:
		w.NoteStatus(http.StatusOK)
	}

	e.noteRPCEnding()
	if e.entry.Close(r.Context(), w.Status, summary.Panic != nil) {
		e.describe(r, &summary)
		e.entry.Write(r.Context(), &summary)
	}
	if summary.Aborted {
		panic(http.ErrAbortHandler)
	}
}

// noteRPCEnding logs a failed call with its code, and with the status that stands for that code.
func (e *Exchange) noteRPCEnding() {
	status := trueStatus(e.Writer.Status, e.rpc)
	if status != e.Writer.Status {
		e.Writer.Status = status
		e.entry.Scope().Note("rpc_code", e.rpc.Ending().Code.String())
	}
}

// answerPanic answers the client if it still can, and notes in s what it did.
func (e *Exchange) answerPanic(r *http.Request, value any, s *access.Summary) {
	if err, _ := value.(error); errors.Is(err, http.ErrAbortHandler) {
		s.Aborted = true
		return
	}
	w := &e.Writer
	s.Panic, s.Stack = value, debug.Stack()
	if w.Status != 0 || w.Hijacked {
		s.Aborted = !w.Hijacked && underServer(r)
		return
	}
	access.DropResponseHeaders(w.Header())
	Refuse(w, r, e.entry.Scope(), &request.Refusal{Status: http.StatusInternalServerError, Code: request.CodeInternal})
}

// describe fills in what s needs only if it is to be written.
func (e *Exchange) describe(r *http.Request, s *access.Summary) {
	l, w := e.logger, &e.Writer
	s.Origin, s.Method, s.Path, s.Query = OriginOf(r), r.Method, escapedPath(r), r.URL.RawQuery
	s.Status, s.Bytes, s.ResponseHeader = w.Status, w.Bytes, w.Header()
	s.RequestBody, s.ResponseBody = e.body.logged, w.Body
	if s.Route == "" && l.Route != nil {
		s.Route = l.Route(r)
	}
	for _, attrs := range l.Attrs {
		s.Attrs = append(s.Attrs, attrs(r)...)
	}
}
