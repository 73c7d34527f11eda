// Package frameworks runs one test of Belay's middleware on net/http, gin and echo.
package frameworks

import (
	"context"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"
)

func init() { gin.SetMode(gin.ReleaseMode) }

// Middleware is one middleware in the form of each framework.
type Middleware struct {
	HTTP func(http.Handler) http.Handler
	Gin  gin.HandlerFunc
	Echo echo.MiddlewareFunc
}

// Handler serves a request on any framework. Under gin, ctx is the *gin.Context.
// An error is added to gin or returned to echo, and each framework answers it
// with a 500 if nothing has been written.
type Handler func(ctx context.Context, w http.ResponseWriter, r *http.Request) error

// Framework is one of the three.
type Framework struct {
	Name string
	// Serve returns a server with one route for all methods, behind the middleware,
	// outermost first. The route is written for http.ServeMux, as /users/{id}.
	Serve func(route string, h Handler, middleware ...Middleware) http.Handler
}

// All returns all three.
func All() []Framework {
	return []Framework{{"nethttp", serveHTTP}, {"gin", serveGin}, {"echo", serveEcho}}
}

// Each runs test once for each framework.
func Each(t *testing.T, test func(*testing.T, Framework)) {
	t.Helper()
	for _, f := range All() {
		t.Run(f.Name, func(t *testing.T) { test(t, f) })
	}
}

var parameter = regexp.MustCompile(`\{\w+\}`)

func withColons(route string) string {
	return parameter.ReplaceAllStringFunc(route, func(p string) string { return ":" + strings.Trim(p, "{}") })
}

func serveHTTP(route string, h Handler, middleware ...Middleware) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
		if err := h(r.Context(), w, r); err != nil {
			w.WriteHeader(http.StatusInternalServerError)
		}
	})
	var server http.Handler = mux
	for _, m := range slices.Backward(middleware) {
		server = m.HTTP(server)
	}
	return server
}

func serveGin(route string, h Handler, middleware ...Middleware) http.Handler {
	server := gin.New()
	for _, m := range middleware {
		server.Use(m.Gin)
	}
	server.Any(withColons(route), func(c *gin.Context) {
		if err := h(c, c.Writer, c.Request); err != nil {
			_ = c.Error(err) // It returns its argument.
			c.Status(http.StatusInternalServerError)
		}
	})
	return server
}

func serveEcho(route string, h Handler, middleware ...Middleware) http.Handler {
	server := echo.New()
	for _, m := range middleware {
		server.Use(m.Echo)
	}
	server.Any(withColons(route), func(c echo.Context) error { return h(c.Request().Context(), c.Response(), c.Request()) })
	return server
}
