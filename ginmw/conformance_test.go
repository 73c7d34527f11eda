package ginmw_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/belay/belay/core/web"
	"github.com/belay/belay/core/web/webtest"
	"github.com/belay/belay/ginmw"
)

func newRouter(chain ...gin.HandlerFunc) *gin.Engine {
	gin.SetMode(gin.ReleaseMode)
	router := gin.New()
	router.Use(chain...)
	return router
}

func TestConformance(t *testing.T) {
	webtest.Run(t, webtest.Adapter[gin.HandlerFunc]{
		Logger:     ginmw.Logger,
		RateLimit:  ginmw.RateLimit,
		Rules:      ginmw.Rules,
		Idempotent: ginmw.Idempotent,
		Authenticate: func(identify func(http.Header) (web.Caller, bool)) gin.HandlerFunc {
			return func(c *gin.Context) {
				if who, ok := identify(c.Request.Header); ok {
					ginmw.SetCaller(c, who)
				}
			}
		},
		Before: func(do func(http.ResponseWriter, *http.Request)) gin.HandlerFunc {
			return func(c *gin.Context) { do(c.Writer, c.Request) }
		},
		Handler: func(route string, h webtest.Handler, chain []gin.HandlerFunc) http.Handler {
			router := newRouter(chain...)
			router.Any(strings.NewReplacer("{", ":", "}", "").Replace(route), func(c *gin.Context) {
				if err := h(c, c.Writer, c.Request); err != nil {
					_ = c.Error(err) // It returns its argument.
					c.Status(http.StatusInternalServerError)
				}
			})
			return router
		},
	})
}
