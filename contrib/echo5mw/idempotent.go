package echo5mw

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
)

// Idempotent runs the handler once for each Idempotency-Key, and answers a retry with the stored
// response. By default it guards POST and PATCH, and keeps responses below 400 for 24 hours. Any
// other status, a panic or a returned error rolls the handler's transaction back and frees the key.
// A success that the handler wrote before it returned an error is not sent.
//
// Mount it last, so that a replay is still authenticated and checked.
func Idempotent(s idempotent.Store, opts ...web.IdempotentOption) echo.MiddlewareFunc {
	m := web.NewIdempotency(s, opts...)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return guardedHandler(func(c *echo.Context) error {
			var err error // the handler's, until it has been answered
			served := m.ServeRoute(c.Path(), c.Response(), c.Request(), func(w http.ResponseWriter, r *http.Request) web.Failure {
				within(c, w, r, func() { err = next(c) })
				if err == nil {
					return web.Failure{}
				}
				render := func() {
					within(c, w, r, func() { c.Echo().HTTPErrorHandler(c, err) })
					err = nil
				}
				return web.Failure{Err: err, Status: echo.StatusCode(err), Render: render}
			})
			if served == web.Unguarded {
				m.Pass(c.Request(), func(r *http.Request) {
					c.SetRequest(r)
					err = next(c)
				})
			}
			return err
		}).serve
	}
}

// within calls run while c has w and r. A Response of its own keeps the hooks and the status of
// the outer one for the real write.
func within(c *echo.Context, w http.ResponseWriter, r *http.Request, run func()) {
	defer c.SetRequest(c.Request())
	defer c.SetResponse(c.Response())
	c.SetRequest(r)
	c.SetResponse(echo.NewResponse(w, c.Logger()))
	run()
}
