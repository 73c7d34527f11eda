package webtests

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	belayotel "github.com/belay/belay/contrib/otel"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/sqlstore"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/internal/frameworks"
)

// Under gin, the handlers here give Belay the *gin.Context.

// replacing is a middleware that passes on the request that change returns.
func replacing(change func(*http.Request) *http.Request) frameworks.Middleware {
	return frameworks.Middleware{
		HTTP: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { next.ServeHTTP(w, change(r)) })
		},
		Gin: func(c *gin.Context) { c.Request = change(c.Request) },
		Echo: func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error {
				c.SetRequest(change(c.Request()))
				return next(c)
			}
		},
	}
}

func TestAnEnqueuedMessageHasTheRequestsTrace(t *testing.T) {
	telemetry, err := belayotel.New()
	if err != nil {
		t.Fatal(err)
	}
	defer telemetry.Close()
	eachLedger(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		var want, got string
		trace := replacing(func(r *http.Request) *http.Request {
			ctx, span := sdktrace.NewTracerProvider().Tracer("test").Start(r.Context(), "request")
			want = "00-" + span.SpanContext().TraceID().String() + "-" + span.SpanContext().SpanID().String() + "-01"
			return r.WithContext(ctx)
		})
		outbox := sqlstore.NewOutbox(l.store, telemetry.Outbox(), sqlstore.WithEnqueueHook(func(_ context.Context, m *idempotent.Message) {
			got = m.Headers.Get("traceparent")
		}))
		enqueue := func(ctx context.Context, _ http.ResponseWriter, _ *http.Request) error {
			return outbox.Enqueue(ctx, idempotent.Message{Topic: "paid"})
		}
		for key, chain := range map[string][]frameworks.Middleware{"outside": {trace, l.guard(t)}, "inside": {l.guard(t), trace}} {
			start(t, f, enqueue, chain...).want(key, 200, "stored")
			if got != want {
				t.Errorf("with the tracer %s, the message has the traceparent %q, want %q", key, got, want)
			}
		}
	})
}

func TestNoTransactionBeginsPastTheTimeLimit(t *testing.T) {
	eachLedger(t, func(t *testing.T, f frameworks.Framework, l ledger) {
		// On a busy machine the limit can pass before the handler runs, which also gives 503.
		err := context.DeadlineExceeded
		s := start(t, f, func(ctx context.Context, _ http.ResponseWriter, r *http.Request) error {
			<-r.Context().Done()
			_, err = sqlstore.Tx(ctx)
			return nil
		}, l.guard(t, web.WithHandlerTimeout(100*time.Millisecond)))
		if got := s.send(payment("k")).Code; got != 503 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %d, and Tx returned %v", got, err)
		}
	})
}
