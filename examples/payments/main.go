// Payments is a small service that uses every part of Belay. Run it from its folder:
//
//	go run .
//	curl localhost:8080/v1/charges -H 'Authorization: Bearer sk_test_annAnnAnnAnnAnnAnnAnnAnn' \
//		-H 'Idempotency-Key: order-1' -d amount=1250 -d currency=eur -d source=4242424242424242
//	curl localhost:8080/metrics
package main

import (
	"context"
	"errors"
	"flag"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/examples/payments/service"
	"github.com/belay/belay/slogredact"
)

func main() {
	slog.SetDefault(slog.New(slogredact.NewHandler(slog.NewJSONHandler(os.Stderr, nil), nil)))
	redact.Default().AddEnvSecrets()
	if err := run(); err != nil {
		slog.Error("payments failed", "error", err)
		os.Exit(1)
	}
}

func run() error {
	config := service.Config{Processor: new(service.Sandbox), Log: slog.NewJSONHandler(os.Stderr, nil), Callers: service.SampleCallers()}
	flag.StringVar(&config.Addr, "addr", "localhost:8080", "where to listen")
	redisAddr := flag.String("redis", "", "the address of Redis, for shared counters and quick replays")
	flag.StringVar(&config.Database, "database", "payments.db", "a SQLite file, or a postgres:// URL")
	flag.StringVar(&config.RuleFile, "rules", "rules.yaml", "the rule file")
	flag.Parse()
	if *redisAddr != "" {
		config.Redis = redis.NewClient(&redis.Options{Addr: *redisAddr})
		defer config.Redis.Close()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	payments, err := service.Open(ctx, config)
	if err != nil {
		return err
	}
	defer payments.Close()

	slog.Info("listening", "addr", config.Addr)
	if err := payments.Run(ctx); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
