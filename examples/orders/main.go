//go:build !before

// Orders is an ordinary service on gin, zap and GORM that has adopted Belay. Its log masks secrets and phone numbers,
// and a retried order is placed once. main_before.go is this file as it was, and shop.go has not changed.
//
//	go run .
//	curl localhost:8080/orders -H 'Idempotency-Key: 1' -d '{"product":"rope","quantity":2,"phone":"+44 20 7946 0958"}'
package main

import (
	"context"
	"database/sql"
	"log"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	_ "modernc.org/sqlite"

	"github.com/belay/belay/core/runner"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/zapredact"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	logger, err := zap.NewProduction(zap.WrapCore(func(core zapcore.Core) zapcore.Core { return zapredact.NewCore(core, nil) }))
	if err != nil {
		return err
	}
	pool, err := sql.Open("sqlite", "orders.db?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return err
	}
	defer pool.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	store := sqlstore.New(pool, sqlstore.SQLite)
	if err := store.Migrate(ctx); err != nil {
		return err
	}
	router, err := newRouter(store, logger)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: "localhost:8080", Handler: router, ReadTimeout: 10 * time.Second}
	return runner.New(store, runner.WithServer(server, nil)).Run(ctx)
}

func newRouter(store *sqlstore.Store, logger *zap.Logger) (http.Handler, error) {
	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: sqlstore.Join(store)}))
	if err != nil {
		return nil, err
	}
	s := shop{repository{db}, logger}
	router := gin.New()
	router.Use(ginmw.Logger(zapredact.Slog(logger)), ginmw.Idempotent(store, web.WithRequiredTx()))
	s.routes(router)
	return router, s.migrate()
}
