package ginmw

import (
	"context"
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/core/web"
)

// setRequest gives c the request r, and lets Belay find the request's context from c.
func setRequest(c *gin.Context, r *http.Request) {
	if r == c.Request && hasBridge(c) {
		return
	}
	c.Request = r
	c.Set(web.ContextKey, &bridge{Context: r.Context(), owner: c})
}

func hasBridge(c *gin.Context) bool {
	_, ok := c.Get(web.ContextKey)
	return ok
}

// nextWith calls the rest of the chain with r, which can be the request that c already has.
func nextWith(c *gin.Context, r *http.Request) {
	setRequest(c, r)
	c.Next()
}

// bridge is the value under [web.ContextKey].
type bridge struct {
	context.Context // the request's, when the bridge was stored
	// owner is only compared. A copy of it can outlive the request, after which gin
	// uses the original for another.
	owner *gin.Context
}

// Current returns the context that the request has now, and whether ctx is the very
// *gin.Context that gin gave to the handler.
func (b *bridge) Current(ctx context.Context) (context.Context, bool) {
	r, _ := ctx.Value(gin.ContextRequestKey).(*http.Request)
	if r == nil {
		return b.Context, false
	}
	c, _ := ctx.(*gin.Context)
	return r.Context(), c == b.owner
}
