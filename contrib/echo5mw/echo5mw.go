// Package echo5mw is Belay's middleware for echo v5. Package echomw is for v4.
//
//	e := echo.New()
//	e.Use(echo5mw.Logger(log), authenticate, echo5mw.RateLimit(limiter), echo5mw.Rules(engine))
//	e.POST("/charges", charge, echo5mw.Idempotent(store))
//
// Use it in place of echo.WrapMiddleware around package nethttpmw. That wrapper cannot pass a
// handler's error to the middleware, so Belay could not tell a failure from a success.
//
// The options are in package web, which also explains how the four middlewares work together.
// Give Belay's functions c.Request().Context().
package echo5mw

import (
	"log/slog"

	"github.com/labstack/echo/v5"

	"github.com/belay/belay/core/web"
)

// Logger writes one redacted record for each request, gives the request an ID and a logger
// ([web.Log]), and turns a panic into a 500. It is safe whether or not log redacts. A nil log
// means [slog.Default].
//
// Mount it first. To learn the status of an error that a handler returns, it calls echo's error
// handler itself, and then returns nil so that the error handler runs once.
func Logger(log *slog.Logger, opts ...web.LoggerOption) echo.MiddlewareFunc {
	access := web.NewAccessLog(log, opts...)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c *echo.Context) error {
			original := c.Response()
			exchange := access.Begin(original, c.Request())
			c.SetRequest(exchange.Request)
			c.SetResponse(echo.NewResponse(exchange.Writer(), c.Logger()))
			var err error
			defer func() {
				c.SetResponse(original)
				exchange.Request = c.Request()
				exchange.End(web.Outcome{Route: c.Path(), Err: err, Panic: recover()})
			}()
			err = next(c)
			if err != nil {
				c.Echo().HTTPErrorHandler(c, err)
			}
			return nil
		}
	}
}

// SetCaller records who made the request, for Belay's middleware both inside and outside the
// one that calls it.
func SetCaller(c *echo.Context, who web.Caller) { c.SetRequest(web.WithCaller(c.Request(), who)) }
