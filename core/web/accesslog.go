package web

import (
	"log/slog"
	"net/http"

	"github.com/belay/belay/core/internal/httpfront"
)

// AccessLog is the Logger middleware. It is for writing a framework's adapter.
type AccessLog struct{ config loggerConfig }

// NewAccessLog returns the middleware that writes to log, or to the default logger if that
// is nil.
func NewAccessLog(log *slog.Logger, opts ...LoggerOption) *AccessLog {
	a := new(AccessLog)
	c := &a.config
	c.Log.Logger, c.Settings = log, &c.front.Settings
	for _, opt := range opts {
		opt.applyLogger(c)
	}
	checkProxies(&c.front)
	return a
}

// Exchange is one request and its response. It is for writing a framework's adapter.
type Exchange struct {
	// Request is the request to give to the handler. If the framework replaces that with a
	// copy, the adapter puts the copy here before End.
	Request *http.Request

	exchange httpfront.Exchange
}

// Begin starts an exchange. The adapter must defer a call of [Exchange.End].
func (a *AccessLog) Begin(w http.ResponseWriter, r *http.Request) *Exchange {
	e := new(Exchange)
	e.Request = a.config.Begin(&e.exchange, w, r)
	return e
}

// Writer returns the writer to give to the handler. It passes everything to the one given
// to Begin, and notes the status, the size and the body.
func (e *Exchange) Writer() http.ResponseWriter { return &e.exchange.Writer }

// Outcome is what an adapter knows when the handler has ended.
type Outcome struct {
	// Route is the pattern that matched, if any.
	Route string
	// Err is an error that the handler gave to the framework.
	Err error
	// Panic is the result of recover.
	Panic any
	// Status is for a framework that holds the status back until the first write, or for
	// longer. Sent says whether it has gone out.
	Status int
	Sent   bool
}

// End writes the access record. After a panic it first sends a 500 or, if the response has
// begun, afterwards aborts the connection so that the client does not take half a response
// for a whole one. It panics with [http.ErrAbortHandler] to do that, and when the handler did.
func (e *Exchange) End(o Outcome) { e.exchange.End(e.Request, httpfront.Outcome(o)) }
