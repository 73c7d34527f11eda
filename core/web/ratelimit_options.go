package web

import (
	"net/http"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/httpfront"
)

// RateLimitOption configures the RateLimit middleware. A bad one panics when the
// middleware is made, and not on a request.
type RateLimitOption interface{ applyRateLimit(*rateLimitConfig) }

func (o Option) applyRateLimit(c *rateLimitConfig) { o.apply(&c.front) }

type rateLimitOption func(*rateLimitConfig)

func (o rateLimitOption) applyRateLimit(c *rateLimitConfig) { o(c) }

type rateLimitConfig struct {
	gate.Limit[*http.Request]
	front httpfront.Front
}

func (c *rateLimitConfig) countBy(option string, by gate.CountBy) {
	checkOption(c.CountBy == gate.ByAccount, option, "an earlier option has chosen what to count by")
	c.CountBy = by
}

// WithLimitPerTenant gives each tenant one counter, and not each account. A request
// with no tenant is counted by its IP.
func WithLimitPerTenant() RateLimitOption {
	return rateLimitOption(func(c *rateLimitConfig) { c.countBy("WithLimitPerTenant", gate.ByTenant) })
}

// WithLimitPerIP counts by the client's address, or its /64 in IPv6, within each
// tenant. To count an address across tenants, mount RateLimit before authentication.
func WithLimitPerIP() RateLimitOption {
	return rateLimitOption(func(c *rateLimitConfig) { c.countBy("WithLimitPerIP", gate.ByIP) })
}

// WithLimitPerKey counts by what key returns, within each tenant, or by the client's
// IP if that is "". Errors and the body are treated as in [WithBankCard].
func WithLimitPerKey(key func(*http.Request) (string, error)) RateLimitOption {
	checkOption(key != nil, "WithLimitPerKey", "the function is nil")
	return rateLimitOption(func(c *rateLimitConfig) {
		c.countBy("WithLimitPerKey", gate.ByKey)
		c.Key = httpfront.Peek(&c.front, key)
	})
}

// WithCost asks cost how many units a request spends; the default is one. A negative
// cost refuses with 400. Errors and the body are treated as in [WithBankCard].
//
// Units are spent when a request is admitted, and stay spent if the handler fails or
// the request turns out to be a replay.
func WithCost(cost func(*http.Request) (int64, error)) RateLimitOption {
	return rateLimitOption(func(c *rateLimitConfig) {
		checkOption(cost != nil, "WithCost", "the function is nil")
		c.Cost = httpfront.Peek(&c.front, cost)
	})
}
