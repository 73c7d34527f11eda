package ginmw

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/core/rules"
	"github.com/belay/belay/core/web"
)

// Rules checks each request by its tenant's rules. It answers 403 if they deny it or
// it has no tenant, and 503 if they are unavailable. The reason and the rule's ID go
// into the access record, and never to the client.
//
// Mount it after the authentication that calls [SetCaller], and after [RateLimit].
func Rules(e *rules.Engine, opts ...web.RulesOption) gin.HandlerFunc {
	g := web.NewRuleGate(e, opts...)
	return func(c *gin.Context) {
		restoreBody(c)
		admitted := g.Serve(c.Writer, c.Request, func(r *http.Request) { nextWith(c, r) })
		if !admitted {
			c.Abort()
		}
	}
}
