package echo5mw

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

// Rules checks each request by its tenant's rules. It answers 403 if they deny it or
// it has no tenant, and 503 if they are unavailable. The reason and the rule's ID go
// into the access record, and never to the client.
//
// Mount it after the authentication that calls [SetCaller], and after [RateLimit].
func Rules(e *rules.Engine, opts ...web.RulesOption) echo.MiddlewareFunc {
	g := web.NewRuleGate(e, opts...)
	return func(next echo.HandlerFunc) echo.HandlerFunc {
		return gateBefore(next, func(c *echo.Context) (err error) {
			g.Serve(c.Response(), c.Request(), func(r *http.Request) {
				c.SetRequest(r)
				err = next(c)
			})
			return err
		})
	}
}
