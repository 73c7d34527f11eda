// Package grpcmw is Belay's middleware for grpc-go, as interceptors.
//
//	server := grpc.NewServer(
//		grpc.ChainUnaryInterceptor(
//			grpcmw.Logger(log), authenticate, grpcmw.RateLimit(limiter), grpcmw.Rules(engine), grpcmw.Idempotent(store)),
//		grpc.ChainStreamInterceptor(
//			grpcmw.StreamLogger(log), authenticateStream, grpcmw.StreamRateLimit(limiter), grpcmw.StreamRules(engine)),
//	)
//
// Most options are in package web, which also explains how the four middlewares work together.
// An option whose function takes the request is in this package, and takes a [Call].
//
// # From HTTP to gRPC
//
// Belay's manual speaks of HTTP, and a call is translated into those terms. Metadata stands for
// headers. The full name of the method is the path and the route. A status code counts as its
// usual HTTP status, such as 404 for NotFound, in the access record and in [web.WithKeptStatuses].
//
// # Refusals
//
// A refusal is a status with a google.rpc.ErrorInfo, whose reason is one of the codes of package
// request in capitals, such as KEY_IN_FLIGHT. If a retry can succeed, the status also has a
// google.rpc.RetryInfo, and its code is Unavailable, Aborted or ResourceExhausted.
//
// Belay's own metadata, such as x-request-id, is in the header of a unary call that succeeds, and
// otherwise in the trailer. gRPC does not retry a call once it has received a header.
package grpcmw

import (
	"context"
	"log/slog"

	"google.golang.org/grpc"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

// Logger writes one redacted record for each call, gives the call an ID and a logger ([web.Log]),
// and turns a panic into the code Internal. It is safe whether or not log redacts. A nil log means
// [slog.Default]. Mount it first.
//
// With [web.WithBodies] it logs both messages as JSON, without the fields that are marked
// debug_redact. The credentials in the call's metadata are masked wherever they appear.
func Logger(log *slog.Logger, opts ...web.LoggerOption) grpc.UnaryServerInterceptor {
	return unary(native.Logger(log, opts...))
}

// StreamLogger is [Logger] for streams. It writes one record when the stream ends, and logs no
// messages.
func StreamLogger(log *slog.Logger, opts ...web.LoggerOption) grpc.StreamServerInterceptor {
	return streaming(native.Logger(log, opts...))
}

// RateLimit spends a call's cost from its caller's limit. It answers ResourceExhausted past the
// limit, and Unavailable if the limiter fails closed.
//
// Mount it after the authentication that calls [SetCaller].
func RateLimit(l *ratelimit.Limiter, opts ...web.RateLimitOption) grpc.UnaryServerInterceptor {
	return unary(native.RateLimit(l, opts...))
}

// StreamRateLimit is [RateLimit] for streams. A stream counts once, when it opens.
func StreamRateLimit(l *ratelimit.Limiter, opts ...web.RateLimitOption) grpc.StreamServerInterceptor {
	return streaming(native.RateLimit(l, opts...))
}

// Rules checks each call by its tenant's rules. It answers PermissionDenied if they deny it or it
// has no tenant, and Unavailable if they are unavailable. The reason and the rule's ID go into the
// access record, and never to the client.
//
// Mount it after the authentication that calls [SetCaller], and after [RateLimit].
func Rules(e *rules.Engine, opts ...web.RulesOption) grpc.UnaryServerInterceptor {
	return unary(native.Rules(e, opts...))
}

// StreamRules is [Rules] for streams. A stream is checked once, when it opens.
func StreamRules(e *rules.Engine, opts ...web.RulesOption) grpc.StreamServerInterceptor {
	return streaming(native.Rules(e, opts...))
}

// Idempotent runs the handler once for each key in the "idempotency-key" metadata, and answers a
// retry with the stored message, header and trailer. Any code but OK, or a panic, rolls the
// handler's transaction back and frees the key, unless the handler calls [web.KeepResponse].
//
// It guards every unary method but the health service's and those whose idempotency_level is
// NO_SIDE_EFFECTS. To guard fewer, give their full names to [web.WithIdempotentMethods].
//
// The handler's header waits for the commit, even after grpc.SendHeader, and grpc.SetSendCompressor
// does not work in the handler. Mount Idempotent last, so that a replay is still authenticated and
// checked.
func Idempotent(s idempotent.Store, opts ...web.IdempotentOption) grpc.UnaryServerInterceptor {
	serve := native.Idempotent(s, opts...)
	guard := unary(func(ctx context.Context, c *call) error {
		// What the handler sets now stays in c, where it can be stored or withdrawn.
		return serve(grpc.NewContextWithServerTransportStream(ctx, &c.metadata), c)
	})
	return func(ctx context.Context, message any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		if hasNoSideEffects(info.FullMethod) {
			return handler(ctx, message)
		}
		return guard(ctx, message, info, handler)
	}
}

// SetCaller records who made the call, for Belay's interceptors both inside and outside the one
// that calls it. Pass on the context that it returns.
func SetCaller(ctx context.Context, who web.Caller) context.Context {
	// The origin is needed only to open a scope, and it costs a copy of the metadata.
	var origin request.Origin
	if request.ScopeOf(ctx) == nil {
		origin = originOf(ctx)
	}
	ctx, _ = request.WithCaller(ctx, origin, request.Caller(who))
	return ctx
}
