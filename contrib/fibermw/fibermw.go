// Package fibermw is Belay's middleware for Fiber v3.
//
//	app := fiber.New()
//	app.Use(fibermw.Logger(log), authenticate, fibermw.RateLimit(limiter), fibermw.Rules(engine))
//	app.Post("/charges", fibermw.Idempotent(store), charge)
//
// Use it in place of Fiber's adaptor around package nethttpmw. The adaptor runs the handler only
// after the middleware has returned, so Belay could see neither its response nor its failure.
//
// A fiber.Ctx works wherever Belay takes a context. Give other libraries c.Context(), which also
// has the handler's time limit.
//
// Most options are in package web, which also explains how the four middlewares work together.
// An option whose function takes the request is in this package, and takes a fiber.Ctx.
//
// Fiber reuses the memory of a request for the next one. Belay copies whatever it keeps, so the
// Immutable setting is not needed.
package fibermw

import (
	"context"
	"log/slog"
	"strings"

	"github.com/gofiber/fiber/v3"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

// Logger writes one redacted record for each request, gives the request an ID and a logger
// ([web.Log]), and turns a panic into a 500. It is safe whether or not log redacts. A nil log
// means [slog.Default].
//
// Mount it first. To learn the status of an error that a handler returns, it calls the app's
// error handler itself, and then returns nil so that the error handler runs once.
func Logger(log *slog.Logger, opts ...web.LoggerOption) fiber.Handler {
	return handler(native.Logger(log, opts...))
}

// RateLimit spends a request's cost from its caller's limit. It answers 429 past the limit, and
// 503 if the limiter fails closed.
//
// Mount it after the authentication that calls [SetCaller].
func RateLimit(l *ratelimit.Limiter, opts ...web.RateLimitOption) fiber.Handler {
	return handler(native.RateLimit(l, opts...))
}

// Rules checks each request by its tenant's rules. It answers 403 if they deny it or it has no
// tenant, and 503 if they are unavailable. The reason and the rule's ID go into the access record,
// and never to the client.
//
// Mount it after the authentication that calls [SetCaller], and after [RateLimit].
func Rules(e *rules.Engine, opts ...web.RulesOption) fiber.Handler {
	return handler(native.Rules(e, opts...))
}

// Idempotent runs the handler once for each Idempotency-Key, and answers a retry with the stored
// response. By default it guards POST and PATCH, and keeps responses below 400 for 24 hours. Any
// other status, a panic or a returned error rolls the handler's transaction back and frees the key.
//
// Fiber sends a stream of unknown length after the middleware has returned, so such a body is not
// stored. Its key is kept all the same, and a retry gets a 410.
//
// Mount it last, so that a replay is still authenticated and checked.
func Idempotent(s idempotent.Store, opts ...web.IdempotentOption) fiber.Handler {
	return handler(native.Idempotent(s, opts...))
}

// SetCaller records who made the request, for Belay's middleware both inside and outside the one
// that calls it.
func SetCaller(c fiber.Ctx, who web.Caller) {
	copied := request.Caller{
		Tenant:   strings.Clone(who.Tenant),
		Account:  strings.Clone(who.Account),
		Nickname: strings.Clone(who.Nickname),
	}
	// The origin is needed only to open a scope, and it costs a copy of the headers.
	var origin request.Origin
	if request.ScopeOf(c.Context()) == nil {
		origin = originOf(c)
	}
	if ctx, isNew := request.WithCaller(c.Context(), origin, copied); isNew {
		setContext(ctx, c)
	}
}

func handler(serve func(context.Context, fiber.Ctx) error) fiber.Handler {
	return func(c fiber.Ctx) error { return serve(c.Context(), c) }
}
