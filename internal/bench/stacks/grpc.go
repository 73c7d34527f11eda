package main

import (
	"context"
	"log/slog"
	"net"
	"slices"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/logging"
	"google.golang.org/grpc"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/belay/belay/contrib/grpcmw"
	"github.com/belay/belay/internal/bench"
)

var onGRPC = stack[grpc.UnaryServerInterceptor]{
	logger:     grpcmw.Logger,
	rateLimit:  grpcmw.RateLimit,
	rules:      grpcmw.Rules,
	idempotent: grpcmw.Idempotent,
	authenticate: func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		return next(grpcmw.SetCaller(ctx, caller), request)
	},
	serve: serveGRPC,
}

// discardedMetadata is the stream of a call that has no connection.
type discardedMetadata struct{ grpc.ServerTransportStream }

func (discardedMetadata) SetHeader(metadata.MD) error  { return nil }
func (discardedMetadata) SetTrailer(metadata.MD) error { return nil }

func serveGRPC(chain ...grpc.UnaryServerInterceptor) func(key string) {
	info := &grpc.UnaryServerInfo{FullMethod: pb.TestService_UnaryCall_FullMethodName}
	request := &pb.SimpleRequest{Payload: &pb.Payload{Body: payment}}
	reply := &pb.SimpleResponse{Payload: &pb.Payload{Body: receipt}}
	handle := func(context.Context, any) (any, error) { return reply, nil }
	for _, intercept := range slices.Backward(chain) {
		next := handle
		handle = func(ctx context.Context, request any) (any, error) { return intercept(ctx, request, info, next) }
	}

	md := metadata.New(headers)
	md.Set("content-type", "application/grpc")
	md.Set("idempotency-key", "")
	ctx := metadata.NewIncomingContext(context.Background(), md)
	ctx = peer.NewContext(ctx, &peer.Peer{Addr: &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 1234}})
	ctx = grpc.NewContextWithServerTransportStream(ctx, discardedMetadata{})
	return func(key string) {
		md["idempotency-key"][0] = key
		bench.Must(handle(ctx, request))
	}
}

// grpcLoggers gives the peer its best case: one record for each call, as Belay writes.
func grpcLoggers() []bench.Entry {
	log := jsonLogger()
	toSlog := logging.LoggerFunc(func(ctx context.Context, level logging.Level, message string, fields ...any) {
		log.Log(ctx, slog.Level(level), message, fields...)
	})
	return []bench.Entry{
		onGRPC.entry("go-grpc-middleware, one record", logging.UnaryServerInterceptor(toSlog, logging.WithLogOnEvents(logging.FinishCall))),
		onGRPC.entry("go-grpc-middleware, by default", logging.UnaryServerInterceptor(toSlog)),
		onGRPC.entry("Logger", grpcmw.Logger(log)),
	}
}
