package web

import (
	"log/slog"
	"net/http"

	"github.com/belay/belay/core/internal/access"
	"github.com/belay/belay/core/internal/httpfront"
	"github.com/belay/belay/core/redact"
)

// LoggerOption configures the Logger middleware. A bad one panics when the
// middleware is made, and not on a request.
type LoggerOption interface{ applyLogger(*loggerConfig) }

func (o Option) applyLogger(c *loggerConfig) { o.apply(&c.front) }

type loggerOption func(*loggerConfig)

func (o loggerOption) applyLogger(c *loggerConfig) { o(c) }

type loggerConfig struct {
	httpfront.Logger
	front httpfront.Front
}

// WithRedactor sets the redactor. The default is the logger's own, even if its
// redacting handler is inside other handlers. If the logger has none, it is that of
// an outer Logger, or else [redact.Default].
func WithRedactor(r *redact.Redactor) LoggerOption {
	return loggerOption(func(c *loggerConfig) { c.Redactor = r })
}

// WithRequestHeaders logs these headers of the request or, with no names, its
// first 100 in alphabetical order.
func WithRequestHeaders(names ...string) LoggerOption {
	return loggerOption(func(c *loggerConfig) { c.RequestHeaders = access.NewHeaderList(names) })
}

// WithResponseHeaders is [WithRequestHeaders] for the response.
func WithResponseHeaders(names ...string) LoggerOption {
	return loggerOption(func(c *loggerConfig) { c.ResponseHeaders = access.NewHeaderList(names) })
}

// WithBodies logs up to maxBytes of each body, which can be 1 to 1 MiB: what the
// handler read of the request's, and what it wrote of the response's. Only text,
// JSON, XML and URL-encoded forms are logged, and only if not compressed.
//
// It implies [WithBodySecrets].
func WithBodies(maxBytes int) LoggerOption {
	return loggerOption(func(c *loggerConfig) {
		checkOption(1 <= maxBytes && maxBytes <= 1<<20, "WithBodies", "%d is not between 1 and 1 MiB", maxBytes)
		c.MaxBody = maxBytes
	})
}

// WithBodySecrets learns the secrets in a request's body as the handler reads it. A
// value that stands under a sensitive key in JSON or a form is then masked for the rest
// of the request, under any key or none, as when an error quotes it. The body itself is
// not logged.
func WithBodySecrets() LoggerOption {
	return loggerOption(func(c *loggerConfig) { c.BodySecrets = true })
}

// WithAttrs adds what attrs returns to the access record, redacted. It is called
// after the handler, with the request that the handler was given.
func WithAttrs(attrs func(*http.Request) []slog.Attr) LoggerOption {
	return loggerOption(func(c *loggerConfig) {
		if attrs != nil {
			c.Attrs = append(c.Attrs, attrs)
		}
	})
}

// WithSkip writes no access record for requests for which skip is true. They still
// get an ID and a logger. A request is logged all the same if its handler panics, or if
// it fails because one of Belay's stores does.
func WithSkip(skip func(*http.Request) bool) LoggerOption {
	return loggerOption(func(c *loggerConfig) { c.Skip = skip })
}

// WithRoute asks route for the route pattern when the framework gives none. That
// happens with routers other than [http.ServeMux], and when a middleware between
// Logger and the mux passes on a copy of the request. For the latter:
//
//	web.WithRoute(func(r *http.Request) string { _, pattern := mux.Handler(r); return pattern })
func WithRoute(route func(*http.Request) string) LoggerOption {
	return loggerOption(func(c *loggerConfig) { c.Route = route })
}
