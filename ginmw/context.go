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

// Values returns the values of own, which is the very *gin.Context that gin gave to the handler.
func (b *bridge) Values(own context.Context) context.Context {
	c, _ := own.(*gin.Context)
	return ownKeys{c}
}

// ownKeys asks a *gin.Context only for the keys that it holds itself. For any other, such as
// a driver's or a tracer's, gin would read c.Request, which changes without a lock.
type ownKeys struct{ *gin.Context }

func (o ownKeys) Value(key any) any {
	if key == gin.ContextKey || key == gin.ContextRequestKey {
		return o.Context.Value(key)
	}
	name, ok := key.(string)
	if !ok {
		return nil
	}
	value, _ := o.Get(name)
	return value
}
