package echomw

import (
	"log/slog"

	"github.com/labstack/echo/v4"

	"github.com/belay/belay/core/web"
)

// Logger writes one redacted record for each request, gives the request an ID
// and a logger ([web.Log]), and turns a panic into a 500. It is safe whether or
// not log redacts. A nil log means [slog.Default].
//
// Mount it first. To learn the status of an error that a handler returns, it
// calls echo's error handler itself, and then returns nil so that this runs once.
func Logger(log *slog.Logger, opts ...web.LoggerOption) echo.MiddlewareFunc {
	access := web.NewAccessLog(log, opts...)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return func(c echo.Context) error {
			response := c.Response()
			original := response.Writer
			e := access.Begin(original, c.Request())
			c.SetRequest(e.Request)
			response.Writer = e.Writer()
			var err error
			defer func() {
				response.Writer, e.Request = original, c.Request()
				e.End(web.Outcome{Route: c.Path(), Err: err, Panic: recover()})
			}()
			err = next(c)
			if err != nil {
				c.Error(err)
			}
			return nil
		}
	}
}

// SetCaller records who made the request, for Belay's middleware both inside and
// outside the one that calls it.
func SetCaller(c echo.Context, who web.Caller) { c.SetRequest(web.WithCaller(c.Request(), who)) }
