package grpcmw

import (
	"context"
	"crypto/rand"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// keyMetadata is the metadata that carries a call's idempotency key.
const keyMetadata = "idempotency-key"

// ClientKey returns a client interceptor that gives each unary call a random idempotency key,
// unless the call's outgoing metadata has one already.
//
// gRPC's own retries, which a service config turns on, happen inside the interceptor, so every
// attempt carries the same key. Mount it before any interceptor that retries. A loop of your own
// makes a new call each time, so it must set the "idempotency-key" metadata itself.
func ClientKey() grpc.UnaryClientInterceptor {
	return func(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		outgoing, _ := metadata.FromOutgoingContext(ctx)
		if len(outgoing.Get(keyMetadata)) == 0 {
			ctx = metadata.AppendToOutgoingContext(ctx, keyMetadata, rand.Text())
		}
		return invoke(ctx, method, request, reply, conn, opts...)
	}
}
