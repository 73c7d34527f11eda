package grpcmw_test

import (
	"context"
	"log"
	"log/slog"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/belay/belay/contrib/grpcmw"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

func Example() {
	store := idempotent.NewMemoryStore() // A sqlstore commits the key with the handler's writes.
	engine := rules.NewEngine(rules.Static{"acme": {}})
	authenticate := func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		// Check the call's credentials here.
		return next(grpcmw.SetCaller(ctx, web.Caller{Tenant: "acme", Account: "ann"}), request)
	}

	server := grpc.NewServer(grpc.ChainUnaryInterceptor(
		grpcmw.Logger(slog.Default()),
		authenticate,
		grpcmw.Rules(engine),
		grpcmw.Idempotent(store),
	))
	defer server.Stop()
}

func ExampleClientKey() {
	const retries = `{"methodConfig": [{"name": [{}], "retryPolicy": {
		"maxAttempts": 5, "initialBackoff": "0.1s", "maxBackoff": "2s", "backoffMultiplier": 2,
		"retryableStatusCodes": ["UNAVAILABLE", "ABORTED"]}}]}`
	conn, err := grpc.NewClient("payments.example:443",
		grpc.WithTransportCredentials(credentials.NewTLS(nil)),
		grpc.WithDefaultServiceConfig(retries),
		grpc.WithUnaryInterceptor(grpcmw.ClientKey()),
	)
	if err != nil {
		log.Fatal(err)
	}
	defer conn.Close()
}
