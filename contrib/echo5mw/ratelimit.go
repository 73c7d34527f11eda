package echo5mw

import (
	"net/http"
	"reflect"

	"github.com/labstack/echo/v5"

	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
)

// RateLimit counts requests by account or, if they have none, by the client's IP. It
// describes the limit in the RateLimit headers, and past the limit answers 429 with
// Retry-After. If the limiter fails closed, it answers 503.
//
// Mount it after the authentication that calls [SetCaller], and before [Idempotent]. A
// retry then spends nothing, and gets its replay even past the limit. If one of several
// limiters refuses a request, the others give back what they charged.
func RateLimit(l *ratelimit.Limiter, opts ...web.RateLimitOption) echo.MiddlewareFunc {
	g := web.NewRateGate(l, opts...)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return gateBefore(next, func(c *echo.Context) (err error) {
			served := g.Serve(c.Response(), c.Request(), func() bool { return leadsToGuard(next) }, func(w http.ResponseWriter, r *http.Request) web.Failure {
				c.SetRequest(r)
				if w != c.Response() {
					defer c.SetResponse(c.Response())
					c.SetResponse(echo.NewResponse(w, c.Logger()))
				}
				err = next(c)
				return web.Failure{Err: err, Status: echo.StatusCode(err)}
			})
			if !served {
				return nil
			}
			return err
		})
	}
}

// guardedHandler is the Idempotent middleware, or one of Belay's gates that leads straight
// to it. It is mounted as its serve method. All values of one method share its code, by
// whose address leadsToGuard can recognise them.
type guardedHandler echo.HandlerFunc

func (h guardedHandler) serve(c *echo.Context) error { return h(c) }

var guardedCode = reflect.ValueOf(guardedHandler(nil).serve).Pointer()

func leadsToGuard(h echo.HandlerFunc) bool { return reflect.ValueOf(h).Pointer() == guardedCode }

// gateBefore returns gate, which calls next, in a form that tells whether it leads to a guard.
func gateBefore(next, gate echo.HandlerFunc) echo.HandlerFunc {
	if leadsToGuard(next) {
		return guardedHandler(gate).serve
	}
	return gate
}
