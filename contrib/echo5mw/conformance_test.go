package echo5mw_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/labstack/echo/v5"

	"github.com/belay/belay/contrib/echo5mw"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/core/web/webtest"
)

// before returns a middleware that calls do, and then the next one.
func before(do func(*echo.Context)) echo.MiddlewareFunc {
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			do(c)
			return next(c)
		}
	}
}

func TestConformance(t *testing.T) {
	webtest.Run(t, webtest.Adapter[echo.MiddlewareFunc]{
		Logger:     echo5mw.Logger,
		RateLimit:  echo5mw.RateLimit,
		Rules:      echo5mw.Rules,
		Idempotent: echo5mw.Idempotent,
		Authenticate: func(identify func(http.Header) (web.Caller, bool)) echo.MiddlewareFunc {
			return before(func(c *echo.Context) {
				if who, ok := identify(c.Request().Header); ok {
					echo5mw.SetCaller(c, who)
				}
			})
		},
		Before: func(do func(http.ResponseWriter, *http.Request)) echo.MiddlewareFunc {
			return before(func(c *echo.Context) { do(c.Response(), c.Request()) })
		},
		Handler: func(route string, h webtest.Handler, chain []echo.MiddlewareFunc) http.Handler {
			e := echo.New()
			e.Use(chain...)
			e.Any(strings.NewReplacer("{", ":", "}", "").Replace(route), func(c *echo.Context) error {
				return h(c.Request().Context(), c.Response(), c.Request())
			})
			return e
		},
	})
}
