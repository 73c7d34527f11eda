//go:build !before

package main

import (
	"database/sql"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"go.uber.org/zap"

	"github.com/belay/belay/core/oncetest"
	"github.com/belay/belay/core/sqlstore"
)

func TestAnOrderIsPlacedOnce(t *testing.T) {
	gin.SetMode(gin.TestMode)
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "orders.db")+"?_pragma=busy_timeout(5000)&_pragma=synchronous(OFF)")
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	router := func(store *sqlstore.Store) http.Handler {
		handler, err := newRouter(store, zap.NewNop())
		if err != nil {
			t.Fatal(err)
		}
		return handler
	}
	router(sqlstore.New(db, sqlstore.SQLite)) // It makes the tables.

	oncetest.CheckOnce(t, oncetest.Check{
		DB:      db,
		Dialect: sqlstore.SQLite,
		Handler: func(p oncetest.Process) http.Handler { return router(p.Store) },
		Request: func(int) *http.Request {
			return httptest.NewRequest(http.MethodPost, "/orders", strings.NewReader(`{"product":"rope","quantity":2,"phone":"+44 20 7946 0958"}`))
		},
		Measure: func() map[string]int64 {
			var stock int64
			if err := db.QueryRowContext(t.Context(), "SELECT stock FROM products").Scan(&stock); err != nil {
				t.Fatal(err)
			}
			return map[string]int64{"the stock": stock}
		},
	})
}

func TestAdoptingBelayTookAtMostThirtyLines(t *testing.T) {
	before, changed := codeLines(t, "main_before.go"), 0
	for _, line := range codeLines(t, "main.go") {
		if i := slices.Index(before, line); i >= 0 {
			before = slices.Delete(before, i, i+1)
		} else {
			changed++
		}
	}
	t.Logf("%d lines are new or changed, with imports", changed)
	if changed > 30 || strings.Contains(strings.Join(codeLines(t, "shop.go"), "\n"), "belay") {
		t.Errorf("%d lines are new or changed, or shop.go uses Belay", changed)
	}
}

func codeLines(t *testing.T, name string) (lines []string) {
	text, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line != "" && !strings.HasPrefix(line, "//") {
			lines = append(lines, line)
		}
	}
	return lines
}
