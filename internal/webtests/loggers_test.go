package webtests

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/frameworks"
	"github.com/belay/belay/zapredact"
	"github.com/belay/belay/zerologredact"
)

func TestASamplerDropsNoAccessRecord(t *testing.T) {
	loggers := map[string]func(*testing.T, *os.File) *slog.Logger{
		"zap": func(t *testing.T, out *os.File) *slog.Logger {
			config := zap.NewProductionConfig()
			config.OutputPaths = []string{out.Name()}
			logger, err := config.Build()
			if err != nil {
				t.Fatal(err)
			}
			return zapredact.Slog(logger)
		},
		"zerolog": func(_ *testing.T, out *os.File) *slog.Logger {
			return zerologredact.Slog(zerolog.New(out).Sample(&zerolog.BasicSampler{N: 10}))
		},
	}
	frameworks.Each(t, func(t *testing.T, f frameworks.Framework) {
		for name, newLogger := range loggers {
			out, err := os.Create(filepath.Join(t.TempDir(), name))
			if err != nil {
				t.Fatal(err)
			}
			defer out.Close()
			ok := func(context.Context, http.ResponseWriter, *http.Request) error { return nil }
			server := f.Serve("/share/{token}", ok, frameworks.Logger(newLogger(t, out)))
			for range 1000 {
				server.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/share/summer", nil))
			}
			text, err := os.ReadFile(out.Name())
			if got := strings.Count(string(text), `"path":"/share/[REDACTED]"`); got != 1000 || err != nil {
				t.Errorf("%s has %d masked records of 1,000: %v", name, got, err)
			}
		}
	})
}
