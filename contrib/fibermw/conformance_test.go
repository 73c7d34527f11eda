package fibermw_test

import (
	"bufio"
	"bytes"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/gofiber/fiber/v3"

	"github.com/belay/belay/contrib/fibermw"
	"github.com/belay/belay/core/request"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/core/web/webtest"
)

// The suite's handlers and functions are written for net/http, so this file translates for them.

func asRequest(c fiber.Ctx) *http.Request {
	r, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(c.Request().Header.Header())))
	if err != nil {
		panic(err)
	}
	r.Body = io.NopCloser(bytes.NewReader(bytes.Clone(c.Request().Body())))
	r.RemoteAddr = c.RequestCtx().RemoteAddr().String()
	return r.WithContext(c.Context())
}

// writer writes to Fiber's response.
type writer struct {
	c           fiber.Ctx
	header      http.Header
	wroteHeader bool
}

// withWriter calls write with a writer, and leaves its headers in Fiber's response.
func withWriter(c fiber.Ctx, write func(http.ResponseWriter)) {
	w := &writer{c: c, header: http.Header{}}
	for name, value := range c.Response().Header.All() {
		w.header.Add(string(name), string(value))
	}
	w.header.Del("Content-Type") // Fiber shows its default.
	defer w.copyHeader()
	write(w)
}

func (w *writer) Header() http.Header { return w.header }

func (w *writer) copyHeader() {
	if w.wroteHeader {
		return
	}
	to := &w.c.Response().Header
	for _, name := range slices.Collect(maps.Keys(w.c.GetRespHeaders())) {
		if name != "Content-Type" {
			to.Del(strings.Clone(name))
		}
	}
	for name, values := range w.header {
		for _, value := range values {
			to.Add(name, value)
		}
	}
}

func (w *writer) WriteHeader(status int) {
	isInformational := status/100 == 1
	if !w.wroteHeader && !isInformational {
		w.copyHeader()
		w.c.Response().SetStatusCode(status)
		w.wroteHeader = true
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.c.Write(p)
}

func (w *writer) Flush() {}

func translated[T any](f func(*http.Request) (T, error)) func(fiber.Ctx) (T, error) {
	return func(c fiber.Ctx) (T, error) { return f(asRequest(c)) }
}

var options = webtest.Options{
	WithProblemRenderer: func(render func(http.ResponseWriter, *http.Request, web.Problem)) web.Option {
		return fibermw.WithProblemRenderer(func(c fiber.Ctx, p web.Problem) error {
			withWriter(c, func(w http.ResponseWriter) { render(w, asRequest(c), p) })
			return nil
		})
	},
	WithAttrs: func(attrs func(*http.Request) []slog.Attr) web.LoggerOption {
		return fibermw.WithAttrs(func(c fiber.Ctx) []slog.Attr { return attrs(asRequest(c)) })
	},
	WithSkip: func(skip func(*http.Request) bool) web.LoggerOption {
		return fibermw.WithSkip(func(c fiber.Ctx) bool { return skip(asRequest(c)) })
	},
	WithLocation: func(locate func(*http.Request, netip.Addr) (string, error)) web.RulesOption {
		return fibermw.WithLocation(func(c fiber.Ctx, client netip.Addr) (string, error) { return locate(asRequest(c), client) })
	},
	WithBankCard: func(card func(*http.Request) (string, error)) web.RulesOption {
		return fibermw.WithBankCard(translated(card))
	},
	WithLimitPerKey: func(key func(*http.Request) (string, error)) web.RateLimitOption {
		return fibermw.WithLimitPerKey(translated(key))
	},
	WithCost: func(cost func(*http.Request) (int64, error)) web.RateLimitOption {
		return fibermw.WithCost(translated(cost))
	},
	WithKeyFromFunc: func(key func(*http.Request, []byte) (string, error)) web.IdempotentOption {
		return fibermw.WithKeyFromFunc(func(c fiber.Ctx) (string, error) { return key(asRequest(c), c.BodyRaw()) })
	},
	WithKeyScope: func(scope func(*http.Request) string) web.IdempotentOption {
		return fibermw.WithKeyScope(func(c fiber.Ctx) string { return scope(asRequest(c)) })
	},
}

func TestConformance(t *testing.T) {
	webtest.Run(t, webtest.Adapter[fiber.Handler]{
		Logger:     fibermw.Logger,
		RateLimit:  fibermw.RateLimit,
		Rules:      fibermw.Rules,
		Idempotent: fibermw.Idempotent,
		Options:    &options,
		Authenticate: func(identify func(http.Header) (web.Caller, bool)) fiber.Handler {
			return func(c fiber.Ctx) error {
				if who, ok := identify(asRequest(c).Header); ok {
					fibermw.SetCaller(c, who)
				}
				return c.Next()
			}
		},
		Before: func(do func(http.ResponseWriter, *http.Request)) fiber.Handler {
			return func(c fiber.Ctx) error {
				withWriter(c, func(w http.ResponseWriter) { do(w, asRequest(c)) })
				return c.Next()
			}
		},
		Serve: func(l net.Listener, route string, h webtest.Handler, chain []fiber.Handler) (stop func()) {
			app := fiber.New(fiber.Config{BodyLimit: 32 << 20, ReadBufferSize: 128 << 10})
			for _, middleware := range chain {
				app.Use(middleware)
			}
			app.All(strings.NewReplacer("{", ":", "}", "").Replace(route), func(c fiber.Ctx) (err error) {
				withWriter(c, func(w http.ResponseWriter) { err = h(request.Context(c), w, asRequest(c)) })
				return err
			})
			go app.Listener(l, fiber.ListenConfig{DisableStartupMessage: true}) //nolint:errcheck // It ends with its listener.
			return func() { l.Close() }
		},
		Differences: webtest.Differences{
			NoHijack:               true,
			NoStreaming:            true,
			NoTrailers:             true,
			NoDisconnect:           true,
			BuffersRequests:        true,
			ErrorsReplaceResponses: true,
			AlwaysSendsDate:        true,
		},
	})
}
