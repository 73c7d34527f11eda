//go:build before

// Orders, built with the tag "before", is the service as it was before it adopted Belay.
package main

import (
	"database/sql"
	"log"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"
	"gorm.io/driver/sqlite"
	"gorm.io/gorm"
	_ "modernc.org/sqlite"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	logger, err := zap.NewProduction()
	if err != nil {
		return err
	}
	pool, err := sql.Open("sqlite", "orders.db?_pragma=busy_timeout(5000)&_pragma=journal_mode(WAL)")
	if err != nil {
		return err
	}
	defer pool.Close()
	router, err := newRouter(pool, logger)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: "localhost:8080", Handler: router, ReadTimeout: 10 * time.Second}
	return server.ListenAndServe()
}

func newRouter(pool *sql.DB, logger *zap.Logger) (http.Handler, error) {
	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: pool}))
	if err != nil {
		return nil, err
	}
	s := shop{repository{db}, logger}
	router := gin.New()
	router.Use(gin.Logger(), gin.Recovery())
	s.routes(router)
	return router, s.migrate()
}
