package nethttpmw

import (
	"log/slog"
	"net/http"

	"github.com/belay/belay/core/web"
)

// Logger writes one redacted record for each request, gives the request an ID
// and a logger ([web.Log]), and turns a panic into a 500. It is safe whether or
// not log redacts. A nil log means [slog.Default]. Mount it first.
func Logger(log *slog.Logger, opts ...web.LoggerOption) func(http.Handler) http.Handler {
	access := web.NewAccessLog(log, opts...)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			e := access.Begin(w, r)
			defer func() { e.End(web.Outcome{Route: e.Request.Pattern, Panic: recover()}) }()
			next.ServeHTTP(e.Writer(), e.Request)
		})
	}
}

// SetCaller records who made the request, for Belay's middleware both inside and
// outside the one that calls it. Pass on the request that it returns.
func SetCaller(r *http.Request, who web.Caller) *http.Request { return web.WithCaller(r, who) }
