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
	return gate(web.NewRuleGate(e, opts...).Serve)
}

// gate mounts a middleware that either calls the rest of the chain or answers.
func gate(serve func(http.ResponseWriter, *http.Request, func(*http.Request)) bool) gin.HandlerFunc {
	return func(c *gin.Context) {
		restoreBody(c)
		admitted := serve(c.Writer, c.Request, func(r *http.Request) {
			if r != c.Request {
				setRequest(c, r)
			}
			c.Next()
		})
		if !admitted {
			c.Abort()
		}
	}
}
