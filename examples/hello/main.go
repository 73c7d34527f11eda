// This program is the README's first example.
package main

import (
	"log/slog"
	"os"

	"github.com/belay/belay/slogredact"
)

func main() {
	slog.SetDefault(slog.New(slogredact.NewJSONHandler(os.Stderr, nil, nil)))
	slog.Info("connecting", "db", "postgres://app:tr0ub4dor@db/main")
}
