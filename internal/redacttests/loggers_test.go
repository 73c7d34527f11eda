// Package redacttests holds the three logger adapters and the command to one behaviour.
package redacttests

import (
	"bytes"
	"io"
	"log/slog"
	"testing"

	"github.com/rs/zerolog"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/slogredact"
	"github.com/belay/belay/zapredact"
	"github.com/belay/belay/zerologredact"
)

// logger writes one record with one field, and no time.
type logger struct {
	name string
	json bool
	log  func(w io.Writer, redacted bool, message, key string, value any)
}

func (l logger) output(message, key string, value any) string {
	var out bytes.Buffer
	l.log(&out, true, message, key, value)
	return out.String()
}

func (l logger) bare(message, key string, value any) string {
	var out bytes.Buffer
	l.log(&out, false, message, key, value)
	return out.String()
}

var noTime = &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey && len(groups) == 0 {
		return slog.Attr{}
	}
	return a
}}

// unknown hides the type of a handler, so that the adapter cannot tell its form.
type unknown struct{ slog.Handler }

func slogLogger(name string, json, with bool, handler func(io.Writer) slog.Handler) logger {
	return logger{name, json, func(w io.Writer, redacted bool, message, key string, value any) {
		h := handler(w)
		if redacted {
			h = slogredact.NewHandler(h, nil)
		}
		if with {
			slog.New(h).With(key, value).Info(message)
		} else {
			slog.New(h).Info(message, key, value)
		}
	}}
}

func slogOwnLogger(name string, with bool) logger {
	bare := slogLogger(name, true, with, slogJSON)
	own := slogLogger(name, true, with, func(w io.Writer) slog.Handler { return slogredact.NewJSONHandler(w, noTime, nil) })
	return logger{name, true, func(w io.Writer, redacted bool, message, key string, value any) {
		if redacted {
			own.log(w, false, message, key, value)
		} else {
			bare.log(w, false, message, key, value)
		}
	}}
}

func zapLogger(name string, json, with, asCore bool) logger {
	return logger{name, json, func(w io.Writer, redacted bool, message, key string, value any) {
		config := zapcore.EncoderConfig{MessageKey: "msg", EncodeTime: zapcore.RFC3339TimeEncoder, EncodeDuration: zapcore.StringDurationEncoder}
		enc := zapcore.NewConsoleEncoder(config)
		if json {
			enc = zapcore.NewJSONEncoder(config)
		}
		if redacted && !asCore {
			enc = zapredact.NewEncoder(enc, nil)
		}
		core := zapcore.NewCore(enc, zapcore.AddSync(w), zap.InfoLevel)
		if redacted && asCore {
			core = zapredact.NewCore(core, nil)
		}
		log := zap.New(core).Sugar()
		if with {
			log.With(key, value).Info(message)
		} else {
			log.Infow(message, key, value)
		}
	}}
}

func zerologLogger(name string, with bool) logger {
	return logger{name, true, func(w io.Writer, redacted bool, message, key string, value any) {
		if redacted {
			w = zerologredact.NewWriter(w, nil)
		}
		log, fields := zerolog.New(w), []any{key, value}
		if with {
			log, fields = log.With().Fields(fields).Logger(), nil
		}
		log.Info().Fields(fields).Str("msg", message).Send()
	}}
}

func slogJSON(w io.Writer) slog.Handler { return slog.NewJSONHandler(w, noTime) }
func slogText(w io.Writer) slog.Handler { return slog.NewTextHandler(w, noTime) }

var loggers = []logger{
	slogOwnLogger("NewJSONHandler", false),
	slogOwnLogger("NewJSONHandler With", true),
	slogLogger("slog JSON", true, false, slogJSON),
	slogLogger("slog JSON With", true, true, slogJSON),
	slogLogger("slog text", false, false, slogText),
	slogLogger("slog other JSON", true, false, func(w io.Writer) slog.Handler { return unknown{slogJSON(w)} }),
	slogLogger("slog other text", false, false, func(w io.Writer) slog.Handler { return unknown{slogText(w)} }),
	zapLogger("zap JSON", true, false, false),
	zapLogger("zap JSON With", true, true, false),
	zapLogger("zap console", false, false, false),
	zapLogger("zap core", true, false, true),
	zapLogger("zap core With", true, true, true),
	zerologLogger("zerolog", false),
	zerologLogger("zerolog With", true),
}

func eachLogger(t *testing.T, test func(*testing.T, logger)) {
	t.Helper()
	for _, l := range loggers {
		t.Run(l.name, func(t *testing.T) { test(t, l) })
	}
}
