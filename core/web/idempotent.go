package web

import (
	"context"
	"net/http"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/internal/once"
)

// IdempotencyKey returns the request's key as the client gave it, or "" if the Idempotent
// middleware is not guarding the request. Two callers can choose the same key, so the one
// to pass on to another system is [idempotent.ScopedKey].
func IdempotencyKey(ctx context.Context) string { return once.ClientKey(ctx) }

// KeepResponse commits the request's transaction and stores its response, whatever its
// status: for a declined card, say, which a retry should not present again.
//
// Of KeepResponse, [ReleaseKey] and [HoldKey], the last call before the handler returns
// counts. They do nothing outside the Idempotent middleware.
func KeepResponse(ctx context.Context) { once.Choose(ctx, once.Kept) }

// ReleaseKey rolls the request's transaction back and frees its key, whatever the status
// of its response. A retry runs the handler again.
func ReleaseKey(ctx context.Context) { once.Choose(ctx, once.Released) }

// HoldKey says that the request's outcome is unknown, as when a call to a payment
// processor timed out. The transaction is rolled back and the response is sent, but the key
// stays held, even after a panic: retries get a 409 until the record is reconciled or
// expires. Giving gin or echo [idempotent.ErrOutcomeUnknown] does the same.
func HoldKey(ctx context.Context) { once.Choose(ctx, once.Held) }

// Idempotency is the Idempotent middleware. It is for writing a framework's adapter.
type Idempotency struct{ config idempotentConfig }

// NewIdempotency returns the middleware that keeps its keys in store.
func NewIdempotency(store idempotent.Store, opts ...IdempotentOption) *Idempotency {
	checkOption(store != nil, "Idempotent", "the store is nil")
	m := new(Idempotency)
	c := &m.config
	for _, opt := range opts {
		opt.applyIdempotent(c)
	}
	checkProxies(&c.http.Front)
	c.check()
	c.http.Guard = once.NewGuard(store, c.Options)
	return m
}

// check checks the options against each other.
func (c *idempotentConfig) check() {
	checkOption(c.Source.Window == 0 || !c.IgnoredBody, "WithKeyFromFingerprint", "with WithIgnoredBody, all of a caller's requests to a path would be one")
}

// Failure is an error that a handler gave to its framework. The zero Failure is none.
// It is for writing a framework's adapter.
type Failure struct {
	Err error
	// Status is what the framework would answer with. Below 400, it counts as 500.
	Status int
	// Render, unless it is nil, writes that answer to the handler's writer. It is called
	// only if the answer is to be stored.
	Render func()
}

// Served is what [Idempotency.Serve] leaves for the adapter to do. It is for writing a
// framework's adapter.
type Served int

const (
	// Answered means that the response has been written.
	Answered = Served(once.Answered)
	// Unguarded means that the request needs no key. The adapter calls the handler, through
	// [Idempotency.Pass].
	Unguarded = Served(once.Unguarded)
	// Failed means that nothing has been written, and that the framework is to answer the
	// handler's [Failure] with an error.
	Failed = Served(once.Failed)
)

// Serve answers r from the store, refuses it, or calls handler once, on this goroutine. It
// panics with [http.ErrAbortHandler] to cut off a streamed response that was not committed.
func (m *Idempotency) Serve(w http.ResponseWriter, r *http.Request, handler func(http.ResponseWriter, *http.Request) Failure) Served {
	return m.ServeRoute(r.Pattern, w, r, handler)
}

// ServeRoute is [Idempotency.Serve] for a framework that has a router of its own. route is the
// pattern that matched r, which an operator sees in the key's record.
func (m *Idempotency) ServeRoute(route string, w http.ResponseWriter, r *http.Request, handler func(http.ResponseWriter, *http.Request) Failure) Served {
	return Served(m.config.http.Serve(route, w, r, handlerFunc(handler)))
}

// Pass calls next for a request that is [Unguarded]. next gets r, or a copy through which
// the handler inherits this middleware's [Option]s, as it does for a guarded request.
func (m *Idempotency) Pass(r *http.Request, next func(*http.Request)) { m.config.http.Pass(r, next) }

type handlerFunc func(http.ResponseWriter, *http.Request) Failure

func (h handlerFunc) Serve(w http.ResponseWriter, r *http.Request) once.Failure {
	return once.Failure(h(w, r))
}
