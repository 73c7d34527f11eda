package idempotenttest

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"

	gingzip "github.com/gin-contrib/gzip"
	"github.com/gin-gonic/gin"
	"github.com/klauspost/compress/gzhttp"
	"github.com/labstack/echo/v4"
	echomiddleware "github.com/labstack/echo/v4/middleware"

	"github.com/belay/belay/internal/frameworks"
)

// before is a middleware that calls do, and then the next one.
func before(do func(http.ResponseWriter, *http.Request)) frameworks.Middleware {
	return frameworks.Middleware{
		HTTP: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				do(w, r)
				next.ServeHTTP(w, r)
			})
		},
		Gin: func(c *gin.Context) { do(c.Writer, c.Request) },
		Echo: func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error {
				do(c.Response(), c.Request())
				return next(c)
			}
		},
	}
}

// compression is each framework's usual compressor. Given a short body, the ones
// for net/http and gin change their minds after the handler has written it.
func compression() frameworks.Middleware {
	return frameworks.Middleware{
		HTTP: func(next http.Handler) http.Handler { return gzhttp.GzipHandler(next) },
		Gin:  gingzip.Gzip(gzip.DefaultCompression, gingzip.WithMinLength(1024)),
		Echo: echomiddleware.Gzip(),
	}
}

// plain returns the reply with its body as a client would decode it.
func (r reply) plain() reply {
	r.t.Helper()
	if r.header.Get("Content-Encoding") == "" {
		return r
	}
	unzipped, err := gzip.NewReader(strings.NewReader(r.body))
	if err != nil {
		r.t.Fatalf("the body, in %s, is not gzip: %v", r.header.Get("Content-Encoding"), err)
	}
	body, err := io.ReadAll(unzipped)
	if err != nil {
		r.t.Fatal(err)
	}
	r.body = string(body)
	return r
}
