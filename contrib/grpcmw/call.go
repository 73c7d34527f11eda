package grpcmw

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
)

// call is one unary or streaming call on its way through one interceptor.
type call struct {
	Call
	ctx     context.Context // as the interceptor got it
	handler grpc.UnaryHandler

	// The answer so far: a reply, an error, or neither.
	reply any
	err   error
	// metadata is what a handler under Idempotent has set, or what a replay has.
	metadata heldMetadata
	// own is Belay's own metadata, which all the interceptors of a call share.
	own ownMetadata
}

type middleware func(context.Context, *call) error

func unary(serve middleware) grpc.UnaryServerInterceptor {
	return func(ctx context.Context, message any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
		c := &call{Call: Call{FullMethod: info.FullMethod, Request: message}, handler: handler}
		c.run(ctx, serve)
		if c.err != nil {
			return nil, c.err
		}
		return c.reply, nil
	}
}

func streaming(serve middleware) grpc.StreamServerInterceptor {
	return func(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		c := &call{Call: Call{FullMethod: info.FullMethod}}
		c.handler = func(ctx context.Context, _ any) (any, error) {
			return nil, handler(server, contextStream{stream, ctx})
		}
		c.run(stream.Context(), serve)
		return c.err
	}
}

// contextStream is a stream with another context.
type contextStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s contextStream) Context() context.Context { return s.ctx }

type ownMetadataKey struct{}

// run takes the call through the middleware, and then passes its metadata on to gRPC.
func (c *call) run(ctx context.Context, serve middleware) {
	c.metadata.method = c.FullMethod
	own, isInner := ctx.Value(ownMetadataKey{}).(ownMetadata)
	if !isInner {
		own = ownMetadata{}
		ctx = context.WithValue(ctx, ownMetadataKey{}, own)
	}
	c.ctx, c.own = ctx, own
	if err := serve(ctx, c); err != nil {
		c.err = err
	}

	c.metadata.send(ctx)
	if !isInner {
		own.send(ctx, c.err == nil && c.Request != nil)
	}
}

// statusOf returns the status that gRPC sends for a handler's error.
func statusOf(err error) *status.Status {
	if s, ok := status.FromError(err); ok {
		return s
	}
	return status.FromContextError(err)
}
