package slogredact_test

import (
	"log/slog"
	"os"

	"github.com/belay/belay/slogredact"
)

// withoutTime keeps the examples' output the same from run to run.
var withoutTime = &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}}

func ExampleNewJSONHandler() {
	log := slog.New(slogredact.NewJSONHandler(os.Stdout, withoutTime, nil))

	type login struct{ User, Password string }
	log.Info("signing in", "login", login{"ada", "k9Zq2x"})
	// Output: {"level":"INFO","msg":"signing in","login":{"User":"ada","Password":"[REDACTED]"}}
}

func ExampleNewHandler() {
	log := slog.New(slogredact.NewHandler(slog.NewTextHandler(os.Stdout, withoutTime), nil))
	log.Info("connecting", "dsn", "postgres://app:k9Zq2x@db/main", "api_key", "x7Wv4m")
	// Output: level=INFO msg=connecting dsn=postgres://app:[REDACTED]@db/main api_key=[REDACTED]
}
