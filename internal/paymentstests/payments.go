// Package paymentstests runs the payments example, and holds its tests.
package paymentstests

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/belay/belay/examples/payments/service"
)

// Server is the example, running until its test ends.
type Server struct {
	*service.Service
	URL string
}

// Start fills in what config lacks, with SQLite and the example's own rules.
func Start(t *testing.T, config service.Config) Server {
	t.Helper()
	if config.Database == "" {
		config.Database = filepath.Join(t.TempDir(), "payments.db")
	}
	if config.RuleFile == "" {
		config.RuleFile = "../../examples/payments/rules.yaml"
	}
	if config.Log == nil {
		config.Log = slog.NewJSONHandler(io.Discard, nil)
	}
	if config.Callers == nil {
		config.Callers = service.SampleCallers()
	}
	payments, err := service.Open(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	server, done := httptest.NewServer(payments), make(chan error, 1)
	go func() { done <- payments.Run(t.Context()) }()
	t.Cleanup(func() {
		server.Close()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("the background work ended with %v", err)
		}
		if err := payments.Close(); err != nil {
			t.Error(err)
		}
	})
	return Server{payments, server.URL}
}
