package fibermw_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"

	"github.com/belay/belay/contrib/fibermw"
	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
)

// These tests are of what only Fiber can do. The conformance suite has the rest.

func guarded(config fiber.Config, handler fiber.Handler, opts ...web.IdempotentOption) *fiber.App {
	app := fiber.New(config)
	app.Post("/pay", fibermw.Idempotent(idempotent.NewMemoryStore(), opts...), handler)
	return app
}

// send describes the answer: its status, whether it is a replay, and its body.
func send(t *testing.T, app *fiber.App, target, key, body string) string {
	t.Helper()
	r := httptest.NewRequest(http.MethodPost, target, strings.NewReader(body))
	r.Header.Set("Idempotency-Key", key)
	response, err := app.Test(r, fiber.TestConfig{})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	if response.Header.Get("Idempotent-Replayed") != "" {
		return fmt.Sprintf("%d replayed %s", response.StatusCode, text)
	}
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

func TestARequestAndItsRetry(t *testing.T) {
	declined := func(fiber.Ctx) error { return fiber.NewError(fiber.StatusPaymentRequired, "declined") }
	keep4xx := web.WithKeptStatuses(func(status int) bool { return status < 500 })
	for name, c := range map[string]struct {
		handler      fiber.Handler
		options      []web.IdempotentOption
		first, retry string
	}{
		"a 500 runs again": {
			handler: func(c fiber.Ctx) error { return c.Status(500).SendString("down") },
			first:   "500 down", retry: "500 down",
		},
		"an error runs again":    {handler: declined, first: "402 declined", retry: "402 declined"},
		"an error that is kept ": {handler: declined, options: []web.IdempotentOption{keep4xx}, first: "402 declined", retry: "402 replayed declined"},
		"an error takes the place of a response": {
			handler: func(c fiber.Ctx) error {
				_ = c.Status(400).SendString("own")
				return declined(c)
			},
			options: []web.IdempotentOption{keep4xx},
			first:   "402 declined", retry: "402 replayed declined",
		},
		"a short stream is stored": {
			handler: func(c fiber.Ctx) error { return c.SendStream(strings.NewReader("file"), 4) },
			first:   "200 file", retry: "200 replayed file",
		},
		"a stream of unknown length keeps its key": {
			handler: func(c fiber.Ctx) error {
				return c.SendStreamWriter(func(w *bufio.Writer) { _, _ = w.WriteString("events") })
			},
			first: "200 events", retry: `410 replayed {"status":410`,
		},
	} {
		app := guarded(fiber.Config{}, c.handler, c.options...)
		first, retry := send(t, app, "/pay", "k", ""), send(t, app, "/pay", "k", "")
		if first != c.first || !strings.HasPrefix(retry, c.retry) {
			t.Errorf("%s: got %q, and then %q", name, first, retry)
		}
	}
}

func TestAStreamedRequestIsReadUpToTheLimit(t *testing.T) {
	echo := func(c fiber.Ctx) error { return c.SendString(fmt.Sprint(len(c.Body()))) }
	app := guarded(fiber.Config{StreamRequestBody: true, BodyLimit: 10}, echo, web.WithMaxRequestBytes(20_000))
	body := strings.Repeat("a", 20_000)
	for _, c := range []struct{ body, want string }{
		{body, "200 20000"},
		{body, "200 replayed 20000"},
		{body[1:] + "b", "422"},
		{body + "b", "413"},
	} {
		if got := send(t, app, "/pay", "k", c.body); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestLoggingAStreamedUploadLeavesItWholeForTheHandler(t *testing.T) {
	upload := strings.Repeat("0123456789", 500_000)
	app := fiber.New(fiber.Config{StreamRequestBody: true})
	app.Use(fibermw.Logger(slog.New(slog.DiscardHandler), web.WithBodies(100)))
	app.Post("/upload", func(c fiber.Ctx) error {
		received, err := io.ReadAll(c.Request().BodyStream())
		return c.SendString(fmt.Sprint(string(received) == upload, err))
	})
	if got := send(t, app, "/upload", "", upload); got != "200 true <nil>" {
		t.Errorf("got %q", got)
	}
}

func TestAFiberCtxCarriesTheHandlersContext(t *testing.T) {
	type spanKey struct{}
	app := guarded(fiber.Config{}, func(c fiber.Ctx) error {
		c.SetContext(context.WithValue(c.Context(), spanKey{}, "span"))
		ctx := request.Context(c)
		_, hasDeadline := ctx.Deadline()
		return c.SendString(fmt.Sprint(web.IdempotencyKey(c), " ", hasDeadline, " ", ctx.Value(spanKey{})))
	})
	if got := send(t, app, "/pay", "k", ""); got != "200 k true span" {
		t.Errorf("got %q", got)
	}
}

// A driver's goroutine can keep a context until Fiber has given the fiber.Ctx another request.
func TestAKeptContextHasItsOwnRequestsLocals(t *testing.T) {
	var kept []context.Context
	app := guarded(fiber.Config{}, func(c fiber.Ctx) error {
		c.Locals("user", strings.Clone(c.Query("user")))
		kept = append(kept, request.Context(c))
		return nil
	})
	users := []string{"ann", "bob"}
	for _, user := range users {
		send(t, app, "/pay?user="+user, user, "")
	}
	for i, user := range users {
		if got := kept[i].Value("user"); got != user {
			t.Errorf("the context of %s has the user %v", user, got)
		}
	}
}

// keeper is a handler that keeps its records, as one that writes them later does.
type keeper struct {
	slog.Handler
	records []slog.Record
}

func (k *keeper) Handle(_ context.Context, r slog.Record) error {
	k.records = append(k.records, r.Clone())
	return nil
}

func TestNothingThatIsKeptLiesInFibersBuffers(t *testing.T) {
	log := &keeper{Handler: slog.NewTextHandler(io.Discard, nil)}
	var contexts []context.Context
	app := fiber.New()
	app.Use(fibermw.Logger(slog.New(log), web.WithRequestHeaders("Idempotency-Key"), web.WithBodies(100)))
	app.Post("/users/:name", func(c fiber.Ctx) error {
		fibermw.SetCaller(c, web.Caller{Tenant: c.Query("tenant"), Account: c.Params("name")})
		return c.Next()
	}, fibermw.Idempotent(idempotent.NewMemoryStore()), func(c fiber.Ctx) error {
		contexts = append(contexts, c.Context())
		return c.Send(c.Body())
	})

	// Each request overwrites the buffers of the one before with text of the same length.
	names := []string{"aaaa", "bbbb", "cccc"}
	for _, name := range names {
		send(t, app, "/users/"+name+"?tenant="+name, name, name)
	}
	for i, name := range names {
		var record strings.Builder
		for attr := range log.records[i].Attrs {
			if attr.Key != "request_id" && attr.Key != "idempotency_record" {
				fmt.Fprintln(&record, attr)
			}
		}
		who, _ := web.CallerOf(contexts[i])
		kept := fmt.Sprint(&record, who, web.IdempotencyKey(contexts[i]))
		// The record has it as path, query, tenant, account, key, header and two bodies.
		if got := strings.Count(kept, name); got != 11 {
			t.Errorf("%s is there %d times:\n%s", name, got, kept)
		}
		if got := send(t, app, "/users/"+name+"?tenant="+name, name, name); got != "200 replayed "+name {
			t.Errorf("the retry got %q", got)
		}
	}
}

func TestASecretInThePathIsMaskedInAnyLetterCase(t *testing.T) {
	var log strings.Builder
	app := fiber.New()
	app.Use(fibermw.Logger(slog.New(slog.NewTextHandler(&log, nil))))
	app.Post("/reset/:token", func(fiber.Ctx) error { return nil })
	send(t, app, "/RESET/quince", "", "")
	if got := log.String(); strings.Contains(got, "quince") || !strings.Contains(got, "route=/reset/:token") {
		t.Errorf("the log is:\n%s", got)
	}
}
