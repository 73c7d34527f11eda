package oncetest_test

import (
	"context"
	"database/sql"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belay/belay/core/oncetest"
	"github.com/belay/belay/core/sqlstore"
)

// These stand for a test's own parts.
var (
	t         *testing.T
	db        *sql.DB
	newRouter func(*sqlstore.Store, *sql.DB) http.Handler
	addOrder  func(ctx context.Context, item string) error
)

func ExampleCheckOnce() {
	oncetest.CheckOnce(t, oncetest.Check{
		DB:      db,
		Dialect: sqlstore.Postgres,
		Handler: func(p oncetest.Process) http.Handler {
			return newRouter(p.Store, sqlstore.Join(p.Store))
		},
		Request: func(int) *http.Request {
			return httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"item":"rope"}`))
		},
	})
}

func ExampleContext() {
	ctx := oncetest.Context(t, sqlstore.New(db, sqlstore.Postgres))
	if err := addOrder(ctx, "rope"); err != nil {
		t.Fatal(err)
	}
}
