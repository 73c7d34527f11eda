package otel_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	belayotel "github.com/belay/belay/contrib/otel"
	"github.com/belay/belay/core/redact"
	"github.com/belay/belay/core/web"
)

const password = "quince7204Lw"

// batched returns a tracer, and a function that gives the text of the spans
// that have been exported since it was last called.
func batched(t *testing.T, opts ...sdktrace.TracerProviderOption) (trace.Tracer, func() string) {
	t.Helper()
	memory := tracetest.NewInMemoryExporter()
	provider := sdktrace.NewTracerProvider(append(opts, sdktrace.WithBatcher(belayotel.NewSpanExporter(memory, nil)))...)
	t.Cleanup(func() { _ = provider.Shutdown(context.Background()) })
	return provider.Tracer("test"), func() string {
		_ = provider.ForceFlush(t.Context())
		var text strings.Builder
		for _, s := range memory.GetSpans() {
			fmt.Fprintln(&text, s.Status.Description)
			for _, event := range s.Events {
				s.Attributes = append(s.Attributes, event.Attributes...)
			}
			for _, kv := range s.Attributes {
				fmt.Fprintf(&text, "%s=%s\n", kv.Key, kv.Value.String())
			}
		}
		memory.Reset()
		return text.String()
	}
}

// failInRequest reads a body through Logger, and records an error that quotes its password.
func failInRequest(ctx context.Context, tracer trace.Tracer) {
	r := httptest.NewRequestWithContext(ctx, http.MethodPost, "/", strings.NewReader(`{"password":"`+password+`"}`))
	exchange := web.NewAccessLog(slog.New(slog.DiscardHandler), web.WithBodySecrets()).Begin(httptest.NewRecorder(), r)
	defer exchange.End(web.Outcome{})
	_, span := tracer.Start(exchange.Request.Context(), "parse")
	defer span.End()
	_, _ = io.Copy(io.Discard, exchange.Request.Body)
	_, err := strconv.Atoi(password)
	span.RecordError(err)
	span.SetStatus(codes.Error, err.Error())
}

func TestTheSecretsOfABodyAreMaskedInItsTrace(t *testing.T) {
	tracer, exported := batched(t)
	ctx, server := tracer.Start(t.Context(), "server")
	failInRequest(ctx, tracer)
	server.SetAttributes(attribute.String("note", password))
	server.End()
	if got := exported(); strings.Contains(got, password) || strings.Count(got, "[REDACTED]") != 3 {
		t.Errorf("got %s", got)
	}

	_, other := tracer.Start(t.Context(), "another trace", trace.WithAttributes(attribute.String("note", password)))
	other.End()
	if got := exported(); !strings.Contains(got, password) {
		t.Errorf("one request's secret masked another's span: %s", got)
	}
}

func TestTheProcessorFindsATraceThatStartsInsideTheRequest(t *testing.T) {
	tracer, exported := batched(t, sdktrace.WithSpanProcessor(belayotel.NewSecretsProcessor()))
	failInRequest(t.Context(), tracer)
	if got := exported(); strings.Contains(got, password) || strings.Count(got, "[REDACTED]") != 2 {
		t.Errorf("got %s", got)
	}
}

func TestAClientCannotMaskItsAddressInASpan(t *testing.T) {
	tracer, exported := batched(t)
	ctx, span := tracer.Start(t.Context(), "server")
	redact.ContextWithSecrets(ctx, "203.0.113.7")
	span.SetAttributes(attribute.String("client.address", "203.0.113.7"), attribute.String("note", "203.0.113.7"))
	span.End()
	if got := exported(); got != "\nclient.address=203.0.113.7\nnote=[REDACTED]\n" {
		t.Errorf("got %q", got)
	}
}

func TestSecretsAreKeptWhileTheRequestRunsAndThenDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracer, exported := batched(t)
		ctx, server := tracer.Start(t.Context(), "server")
		redact.ContextWithSecrets(ctx, password)
		afterAnHour := func() string {
			for range 60 {
				time.Sleep(time.Minute)
				_, unrelated := tracer.Start(t.Context(), "traffic")
				unrelated.End()
			}
			_, span := tracer.Start(ctx, "child", trace.WithAttributes(attribute.String("note", password)))
			span.End()
			return exported()
		}
		if got := afterAnHour(); strings.Contains(got, password) {
			t.Error("the secret of a running request was dropped")
		}
		server.End()
		if got := afterAnHour(); !strings.Contains(got, password) {
			t.Error("the secret of a request was kept for an hour after its end")
		}
	})
}

func TestAQueryAndTheArgumentsOfAStatement(t *testing.T) {
	tracer, exported := batched(t)
	_, span := tracer.Start(t.Context(), "call", trace.WithAttributes(
		attribute.String("url.query", "sig="+password+"&page=2"),
		attribute.String("db.query.text", "SELECT 1 FROM users WHERE name = $1 AND api_token = $2"),
		attribute.StringSlice("db.query.parameters", []string{"ada", password}),
	))
	span.End()
	got := exported()
	for _, want := range []string{"url.query=sig=[REDACTED]&page=2", "api_token = $2", `["ada","[REDACTED]"]`} {
		if !strings.Contains(got, want) {
			t.Errorf("%s is not in %s", want, got)
		}
	}
}
