package ginmw

import (
	"log/slog"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/core/web"
)

// Logger writes one redacted record for each request, gives the request an ID
// and a logger ([web.Log]), and turns a panic into a 500. It is safe whether or
// not log redacts. A nil log means [slog.Default].
//
// Mount it first, and in place of gin's Logger and Recovery, which print the
// request unmasked.
func Logger(log *slog.Logger, opts ...web.LoggerOption) gin.HandlerFunc {
	access := web.NewAccessLog(log, opts...)
	return func(c *gin.Context) {
		original := c.Writer
		e := access.Begin(original, c.Request)
		setRequest(c, e.Request)
		c.Writer = &writer{ResponseWriter: original, noted: e.Writer()}
		defer func() {
			outcome := web.Outcome{Route: c.FullPath(), Panic: recover(), Status: original.Status(), Sent: original.Written()}
			if outcome.Panic != nil {
				c.Abort()
			}
			if last := c.Errors.Last(); last != nil {
				outcome.Err = last.Err
			}
			c.Writer, e.Request = original, c.Request
			e.End(outcome)
		}()
		c.Next()
	}
}

// SetCaller records who made the request, for Belay's middleware both inside and
// outside the one that calls it.
func SetCaller(c *gin.Context, who web.Caller) { setRequest(c, web.WithCaller(c.Request, who)) }
