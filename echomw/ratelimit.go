package echomw

import (
	"github.com/labstack/echo/v4"

	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/web"
)

// RateLimit counts requests by account or, if they have none, by the client's IP. It
// sets RateLimit-Limit, RateLimit-Remaining and RateLimit-Reset, and past the limit
// answers 429 with Retry-After. If the limiter fails closed, it answers 503.
//
// Mount it after the authentication that calls [SetCaller].
func RateLimit(l *ratelimit.Limiter, opts ...web.RateLimitOption) echo.MiddlewareFunc {
	return gate(web.NewRateGate(l, opts...).Serve)
}
