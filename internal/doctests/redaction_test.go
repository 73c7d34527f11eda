package doctests

import (
	"context"
	"log"
	"log/slog"
	"net/http"
	"os"

	"github.com/rs/zerolog"
	"go.uber.org/zap"

	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/nethttpmw"
	"github.com/belay/belay/slogredact"
	"github.com/belay/belay/zapredact"
	"github.com/belay/belay/zerologredact"
)

func Example_redaction() {
	logger := slog.New(slogredact.NewJSONHandler(os.Stdout, nil, nil))

	type Login struct{ User, Password string }
	logger.Info("signing in", "login", Login{"ada", "quince7204Lw"}, "db", "postgres://app:tr0ub4dor@db/main")
}

func Example_loggers() {
	// slog: replace its JSON handler, or wrap any other handler.
	jsonHandler := slogredact.NewJSONHandler(os.Stderr, nil, nil)
	textHandler := slogredact.NewHandler(slog.NewTextHandler(os.Stderr, nil), nil)

	// zap: name the encoder. There are also zapredact.Console, NewEncoder and NewCore.
	config := zap.NewProductionConfig()
	config.Encoding = zapredact.JSON

	// zerolog: wrap its writer.
	logger := zerolog.New(zerologredact.NewWriter(os.Stderr, nil))

	// Anything else that writes lines.
	log.SetOutput(redact.NewWriter(os.Stderr, nil))
	_, _, _, _ = jsonHandler, textHandler, config, logger
}

func Example_options() {
	key, secret := []byte(os.Getenv("PSEUDONYM_KEY")), os.Getenv("VAULT_LEASE")
	r, err := redact.New(
		redact.WithKeys("pan", "tax id"),
		redact.WithExemptKeys("token"), // here a currency; access_token is still masked
		redact.WithPattern("staff", `EMP-\d{6}`),
		redact.WithDetectors(redact.DetectEmail),
		redact.WithoutDetectors(redact.DetectPhone),
		redact.WithTag("masq", "secret"), // honour masq's struct tags too
		redact.WithPseudonyms(key),       // equal values get equal masks
	)
	if err != nil {
		log.Fatal(err)
	}
	redact.SetDefault(r)

	r.AddEnvSecrets()         // the values of sensitive environment variables
	err = r.AddSecret(secret) // wherever it appears; RemoveSecret on rotation

	type Customer struct {
		Address  string        `redact:"mask"`
		Notes    string        `redact:"omit"`
		Licence  string        `redact:"last4"`
		Password string        `json:"p"` // masked by its Go name
		APIKey   redact.Secret // masked through fmt and JSON too; Reveal returns it
	}
	slog.Info("ready", "customer", Customer{}, "error", err)
}

func Example_requestSecrets() {
	ctx, r, zapLogger, logger := context.Background(), redact.Default(), zap.NewNop(), zerolog.Nop()
	web.Log(ctx).Info("charging")                      // the request's own logger
	slog.InfoContext(ctx, "charging")                  // any redacting slog handler
	zapLogger.Info("charging", zapredact.Context(ctx)) // or once, in With

	// A zerolog writer does not see the context, so each request gets its own.
	requestLogger := logger.Output(zerologredact.NewWriter(os.Stderr, r.For(ctx)))
	requestLogger.Info().Msg("charging")
}

func Example_accessLog() {
	logger, mux, ctx := slog.Default(), http.NewServeMux(), context.Background()
	handler := nethttpmw.Logger(logger)(mux) // or ginmw.Logger, echomw.Logger

	web.Log(ctx).Info("charging") // in a handler: carries the request's ID
	http.Handle("/", handler)
}
