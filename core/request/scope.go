package request

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/belay/belay/core/internal/ctxval"
	"github.com/belay/belay/core/redact"
)

// Context returns the context to hand to other libraries in place of ctx. That is ctx
// itself, unless it is a *gin.Context, which by default has neither the deadline nor the
// trace of its request. The result then has both.
//
// A copy of a *gin.Context, or a context derived from one, gains the request's values and
// keeps its own lifetime. Belay's own functions call Context for themselves.
func Context(ctx context.Context) context.Context { return ctxval.Request(ctx) }

// Caller is who made a request, as the application's authentication found.
type Caller struct{ Tenant, Account, Nickname string }

// Scope is the facts of one request, as one middleware and those inside it see them. It
// is safe for concurrent use. A nil *Scope stands for a request that no middleware has
// seen, and its methods return zero values. It is for adapters.
type Scope struct {
	*shared
	proxies  *Proxies
	renderer any
	// client is what proxies made of the request when its peer was peer. With no proxies
	// the client is the peer, whose address is parsed only if someone asks for it.
	peer   string
	client Client
}

// shared is what all the scopes under one access record have in common, so that an outer
// middleware sees what an inner one sets.
type shared struct {
	caller atomic.Pointer[Caller]
	record *Record // nil without the Logger middleware
	// headerReported is set by the middleware that answers for an ignored forwarding
	// header, so that those inside it do not warn too.
	headerReported atomic.Bool
}

// scopeContext holds a scope, and the memory of its shared part, in one allocation.
type scopeContext struct {
	context.Context
	scope  Scope
	shared shared
}

type scopeKey struct{}

func (c *scopeContext) Value(key any) any {
	if key == (scopeKey{}) {
		return &c.scope
	}
	return c.Context.Value(key)
}

// ScopeOf returns the scope that ctx carries, or nil. ctx can be a *gin.Context.
func ScopeOf(ctx context.Context) *Scope { return ctxval.Get[*Scope](ctx, scopeKey{}) }

// WithCaller records who made the request. It returns ctx itself if that has a scope
// already, and otherwise a new context with one. It is for adapters.
func WithCaller(ctx context.Context, from Origin, who Caller) (_ context.Context, isNew bool) {
	scope := ScopeOf(ctx)
	isNew = scope == nil
	if isNew {
		var none Settings
		created := none.derive(ctx, nil, from)
		ctx, scope = created, &created.scope
	}
	scope.caller.Store(&who)
	return ctx, isNew
}

// Settings are the options that every middleware takes. A field that is nil is inherited
// from the middleware outside. Settings must not be copied or changed once in use. They
// are for adapters.
type Settings struct {
	Proxies *Proxies
	// Renderer writes refusals. Its type is the transport's own, since this package knows
	// none. A transport ignores a renderer of another's type.
	Renderer any

	headerWarning sync.Once
}

// Enter returns the scope for a middleware with these settings, and the context that
// carries it. That is ctx itself, unless ctx has no scope or the settings change it. The
// adapter must then pass the new context on, and isNew is true.
func (s *Settings) Enter(ctx context.Context, from Origin) (_ context.Context, _ *Scope, isNew bool) {
	outer := ScopeOf(ctx)
	scope := outer
	if !s.agreeWith(outer, from) {
		inner := s.derive(ctx, outer, from)
		ctx, scope = inner, &inner.scope
		if outer != nil && s.Proxies != nil && scope.client != outer.ClientFrom(from) {
			scope.Note("inner_client_ip", scope.client.String())
		}
	}
	s.warnOfIgnoredHeader(ctx, scope, from)
	return ctx, scope, scope != outer
}

// Begin is [Settings.Enter] for the middleware that writes record. It always makes a new
// scope. What inner middleware adds to that scope does not reach an outer record.
func (s *Settings) Begin(ctx context.Context, from Origin, record *Record) (context.Context, *Scope) {
	outer := ScopeOf(ctx)
	inner := s.derive(ctx, outer, from)
	inner.scope.shared = &inner.shared
	inner.shared.record = record
	if outer != nil {
		inner.shared.caller.Store(outer.caller.Load())
		inner.shared.headerReported.Store(outer.headerReported.Load())
	}
	s.warnOfIgnoredHeader(inner, &inner.scope, from)
	return inner, &inner.scope
}

// agreeWith reports whether outer can serve a middleware with these settings. The peer
// differs if other middleware has rewritten it, as chi's RealIP does.
func (s *Settings) agreeWith(outer *Scope, from Origin) bool {
	if outer == nil || s.Renderer != nil || outer.peer != from.Peer {
		return false
	}
	return s.Proxies == nil || s.Proxies.equal(outer.proxies)
}

// derive makes a scope with these settings over outer, which can be nil.
func (s *Settings) derive(ctx context.Context, outer *Scope, from Origin) *scopeContext {
	inner := &scopeContext{Context: ctx}
	scope := &inner.scope
	if outer != nil {
		*scope = *outer
	} else {
		scope.shared = &inner.shared
	}
	if s.Renderer != nil {
		scope.renderer = s.Renderer
	}
	if s.Proxies != nil {
		scope.proxies = s.Proxies
	}
	if scope.proxies != nil && (s.Proxies != nil || scope.peer != from.Peer) {
		scope.client = scope.proxies.Client(from)
	}
	scope.peer = from.Peer
	return inner
}

func (s *Settings) warnOfIgnoredHeader(ctx context.Context, scope *Scope, from Origin) {
	if !scope.proxies.ignoresHeader(from) || scope.headerReported.Swap(true) {
		return
	}
	s.headerWarning.Do(func() {
		scope.Logger(ctx).WarnContext(ctx, "web: a forwarding header that came over a Unix socket is ignored, "+
			"so no address rule matches and all clients share a rate limit; "+
			"give WithTrustedUnixSocket if the peer is your proxy")
	})
}

// Client returns the address that the request is taken to come from.
func (s *Scope) Client() Client {
	switch {
	case s == nil:
		return Client{}
	case s.proxies == nil:
		return Client{IP: parseAddress(s.peer)}
	}
	return s.client
}

// ClientFrom is [Scope.Client] for a request whose peer other middleware may have
// rewritten since the scope was made.
func (s *Scope) ClientFrom(from Origin) Client {
	if s == nil || s.peer == from.Peer {
		return s.Client()
	}
	return s.proxies.Client(from)
}

// Caller returns who made the request, or false if that has not been recorded.
func (s *Scope) Caller() (Caller, bool) {
	if s == nil {
		return Caller{}, false
	}
	who := s.caller.Load()
	if who == nil {
		return Caller{}, false
	}
	return *who, true
}

// Renderer returns the nearest [Settings].Renderer, or nil.
func (s *Scope) Renderer() any {
	if s == nil {
		return nil
	}
	return s.renderer
}

func (s *Scope) accessRecord() *Record {
	if s == nil {
		return nil
	}
	return s.record
}

// ID returns the request's ID, or "" if it has no access record.
func (s *Scope) ID() string {
	if record := s.accessRecord(); record != nil {
		return record.ID
	}
	return ""
}

// Redactor returns the redactor of the request's access record, or else nil, which
// means the default redactor.
func (s *Scope) Redactor() *redact.Redactor {
	if record := s.accessRecord(); record != nil {
		return record.Redactor
	}
	return nil
}

// Logger returns the logger of the request's access record, or else the default logger.
// Either one masks secrets, among them those that ctx carries.
func (s *Scope) Logger(ctx context.Context) *slog.Logger {
	if record := s.accessRecord(); record != nil {
		return record.logger()
	}
	return defaultLogger(ctx)
}
