package ginmw

import (
	"net/http"

	"github.com/gin-gonic/gin"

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
func RateLimit(l *ratelimit.Limiter, opts ...web.RateLimitOption) gin.HandlerFunc {
	g := web.NewRateGate(l, opts...)
	return func(c *gin.Context) {
		restoreBody(c)
		knownErrors := len(c.Errors)
		served := g.Serve(c.Writer, c.Request, func() bool { return leadsToGuard(c) }, func(w http.ResponseWriter, r *http.Request) web.Failure {
			if _, isGinWriter := w.(gin.ResponseWriter); !isGinWriter {
				inner := &heldWriter{ResponseWriter: c.Writer, held: w, size: -1}
				return inner.run(c, r)
			}
			nextWith(c, r)
			if len(c.Errors) > knownErrors {
				return web.Failure{Err: c.Errors.Last().Err, Status: c.Writer.Status()}
			}
			return web.Failure{}
		})
		if !served {
			c.Errors = c.Errors[:min(knownErrors, len(c.Errors))]
			c.Abort()
		}
	}
}
