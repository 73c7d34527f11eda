package zapredact_test

import (
	"context"
	"log"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/zapredact"
)

func Example() {
	config := zap.NewProductionConfig()
	config.Encoding = zapredact.JSON

	config.OutputPaths, config.EncoderConfig.TimeKey, config.DisableCaller = []string{"stdout"}, "", true
	logger, err := config.Build()
	if err != nil {
		log.Fatal(err)
	}
	logger.Info("connecting", zap.String("dsn", "postgres://app:k9Zq2x@db/main"))
	// Output: {"level":"info","msg":"connecting","dsn":"postgres://app:[REDACTED]@db/main"}
}

func ExampleNewCore() {
	logger := zap.NewExample(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return zapredact.NewCore(core, nil) }))
	logger.Sugar().Infow("login", "user", "ada", "password", "k9Zq2x")
	// Output: {"level":"info","msg":"login","user":"ada","password":"[REDACTED]"}
}

func ExampleContext() {
	logger := zap.NewExample(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return zapredact.NewCore(core, nil) }))
	ctx := redact.ContextWithSecrets(context.Background(), "quince7204Lw") // The Logger middleware does this.
	logger.Info("cannot parse quince7204Lw", zapredact.Context(ctx))
	// Output: {"level":"info","msg":"cannot parse [REDACTED]"}
}

func ExampleSlog() {
	logger := zapredact.Slog(zap.NewExample()) // Give this to the Logger middleware.
	logger.Info("request", "query", "token=k9Zq2x")
	// Output: {"level":"info","msg":"request","query":"token=[REDACTED]"}
}
