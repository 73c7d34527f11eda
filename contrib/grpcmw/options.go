package grpcmw

import (
	"context"
	"log/slog"
	"net/netip"

	"github.com/belay/belay/core/web"
)

// Call is what an option's function is told of a call. Its metadata is in the context.
type Call struct {
	// FullMethod has the form "/package.Service/Method".
	FullMethod string
	// Request is the request's message. It is nil for a stream.
	Request any
}

// WithAttrs is [web.WithAttrs] for gRPC.
func WithAttrs(attrs func(context.Context, Call) []slog.Attr) web.LoggerOption {
	return native.WithAttrs(func(c *call) []slog.Attr { return attrs(c.ctx, c.Call) })
}

// WithSkip is [web.WithSkip] for gRPC.
func WithSkip(skip func(context.Context, Call) bool) web.LoggerOption {
	return native.WithSkip(func(c *call) bool { return skip(c.ctx, c.Call) })
}

// WithLocation is [web.WithLocation] for gRPC.
func WithLocation(locate func(ctx context.Context, call Call, client netip.Addr) (string, error)) web.RulesOption {
	return native.WithLocation(func(c *call, client netip.Addr) (string, error) { return locate(c.ctx, c.Call, client) })
}

// WithBankCard is [web.WithBankCard] for gRPC.
func WithBankCard(card func(context.Context, Call) (string, error)) web.RulesOption {
	return native.WithBankCard(func(c *call) (string, error) { return card(c.ctx, c.Call) })
}

// WithLimitPerKey is [web.WithLimitPerKey] for gRPC.
func WithLimitPerKey(key func(context.Context, Call) (string, error)) web.RateLimitOption {
	return native.WithLimitPerKey(func(c *call) (string, error) { return key(c.ctx, c.Call) })
}

// WithCost is [web.WithCost] for gRPC.
func WithCost(cost func(context.Context, Call) (int64, error)) web.RateLimitOption {
	return native.WithCost(func(c *call) (int64, error) { return cost(c.ctx, c.Call) })
}

// WithKeyFromFunc is [web.WithKeyFromFunc] for gRPC. It suits an API whose requests have a field
// such as request_id.
func WithKeyFromFunc(key func(context.Context, Call) (string, error)) web.IdempotentOption {
	return native.WithKeyFromFunc(func(c *call) (string, error) { return key(c.ctx, c.Call) })
}

// WithKeyScope is [web.WithKeyScope] for gRPC.
func WithKeyScope(scope func(context.Context, Call) string) web.IdempotentOption {
	return native.WithKeyScope(func(c *call) string { return scope(c.ctx, c.Call) })
}
