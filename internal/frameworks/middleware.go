package frameworks

import (
	"log/slog"
	"net/http"

	"github.com/gin-gonic/gin"
	"github.com/labstack/echo/v4"

	"github.com/belay/belay/core/idempotent"
	"github.com/belay/belay/core/web"
	"github.com/belay/belay/echomw"
	"github.com/belay/belay/ginmw"
	"github.com/belay/belay/nethttpmw"
)

// Logger is the Logger middleware.
func Logger(log *slog.Logger, opts ...web.LoggerOption) Middleware {
	return Middleware{nethttpmw.Logger(log, opts...), ginmw.Logger(log, opts...), echomw.Logger(log, opts...)}
}

// Auth stands for an application's authentication. It calls SetCaller with the
// headers Tenant, Account and Nickname, if the request has any of them.
func Auth() Middleware {
	caller := func(r *http.Request) (web.Caller, bool) {
		who := web.Caller{Tenant: r.Header.Get("Tenant"), Account: r.Header.Get("Account"), Nickname: r.Header.Get("Nickname")}
		return who, who != web.Caller{}
	}
	return Middleware{
		HTTP: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if who, ok := caller(r); ok {
					r = nethttpmw.SetCaller(r, who)
				}
				next.ServeHTTP(w, r)
			})
		},
		Gin: func(c *gin.Context) {
			if who, ok := caller(c.Request); ok {
				ginmw.SetCaller(c, who)
			}
		},
		Echo: func(next echo.HandlerFunc) echo.HandlerFunc {
			return func(c echo.Context) error {
				if who, ok := caller(c.Request()); ok {
					echomw.SetCaller(c, who)
				}
				return next(c)
			}
		},
	}
}

// Idempotent is the Idempotent middleware.
func Idempotent(s idempotent.Store, opts ...web.IdempotentOption) Middleware {
	return Middleware{nethttpmw.Idempotent(s, opts...), ginmw.Idempotent(s, opts...), echomw.Idempotent(s, opts...)}
}
