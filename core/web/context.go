package web

import (
	"context"
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/request"
)

// ContextKey is for adapters of frameworks whose own context answers only for string
// keys. They store the request's context under it.
//
// Later middleware can replace the request's context, as a tracer does. To let Belay
// follow that, the stored context can have this method:
//
//	Current(ctx context.Context) (request context.Context, own bool)
//
// It takes a context in which the key was found, and returns the request's present
// context. It also reports whether ctx is the framework's own context for a request in
// progress, and not a copy or a derived one. Only then does the request's deadline apply.
//
// Belay passes contexts to other goroutines, which can outlive the request. If the
// framework's own context cannot be read there, give the stored context this method too.
// It returns a context that has the framework's values, and that any goroutine can keep.
//
//	Values(own context.Context) context.Context
const ContextKey = ctxval.Bridge

// Caller is who made a request, as the application's authentication found.
type Caller struct{ Tenant, Account, Nickname string }

// WithCaller records who made r. It returns r itself if Belay's middleware has seen the
// request already. It is for adapters: programs call their adapter's SetCaller.
func WithCaller(r *http.Request, who Caller) *http.Request {
	ctx, isNew := request.WithCaller(r.Context(), httpfront.OriginOf(r), request.Caller(who))
	if isNew {
		return r.WithContext(ctx)
	}
	return r
}

// CallerOf returns who made the request, or false if SetCaller was not called.
func CallerOf(ctx context.Context) (Caller, bool) {
	who, ok := request.ScopeOf(ctx).Caller()
	return Caller(who), ok
}

// ClientIP returns the client's address, as the nearest of Belay's middlewares sees it. That
// is the peer's, unless the peer is a trusted proxy; see [WithTrustedProxies].
//
// It returns the zero Addr outside Belay's middleware, for a client on a Unix socket, and
// when a trusted proxy forwarded an address that could not be read.
func ClientIP(ctx context.Context) netip.Addr { return request.ScopeOf(ctx).Client().IP }

// RequestID returns the request's ID, or "" outside the Logger middleware.
func RequestID(ctx context.Context) string { return request.ScopeOf(ctx).ID() }

// Log returns the request's logger. It adds the request's ID to each record, and masks
// secrets, the request's own credentials among them. Outside the Logger middleware it is
// the default logger, redacted.
func Log(ctx context.Context) *slog.Logger { return request.ScopeOf(ctx).Logger(ctx) }
