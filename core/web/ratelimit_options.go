package web

import (
	"net/http"

	"github.com/belay/belay/core/internal/gate"
	"github.com/belay/belay/core/internal/httpfront"
)

// RateLimitOption configures the RateLimit middleware. A bad one panics when the
// middleware is made, and not on a request.
type RateLimitOption interface{ applyRateLimit(*rateLimitConfig) }

func (o Option) applyRateLimit(c *rateLimitConfig) { o.apply(&c.Front) }

type rateLimitOption func(*rateLimitConfig)

func (o rateLimitOption) applyRateLimit(c *rateLimitConfig) { o(c) }

type rateLimitConfig struct{ httpfront.RateLimit }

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
		c.Key = httpfront.Peek(&c.Front, key)
	})
}

// WithCost asks cost how many units a request spends; the default is one. A negative
// cost refuses with 400. Errors and the body are treated as in [WithBankCard].
//
// Units are spent when a request is admitted. They are given back if another limiter
// refuses the request, or if it turns out to be a retry. If the handler fails, they stay
// spent unless [WithRefundOnFailure] is given. See also [SettleLimit].
func WithCost(cost func(*http.Request) (int64, error)) RateLimitOption {
	return rateLimitOption(func(c *rateLimitConfig) {
		checkOption(cost != nil, "WithCost", "the function is nil")
		c.Cost = httpfront.Peek(&c.Front, cost)
	})
}

// WithRefundOnFailure gives a request's cost back if its status is 400 or above, or if its
// handler panics. It suits limits on money and on paid work. Do not use it on a limit that
// is there to slow down guessing, where the failures are what must count.
//
// A request whose idempotency key is held is not refunded, since it may have taken effect.
func WithRefundOnFailure() RateLimitOption {
	return WithRefundOnStatus(func(status int) bool { return status >= 400 })
}

// WithRefundOnStatus is [WithRefundOnFailure] for the statuses that refund chooses, such as
// only those from 500. A panic counts as 500.
func WithRefundOnStatus(refund func(status int) bool) RateLimitOption {
	return rateLimitOption(func(c *rateLimitConfig) {
		checkOption(refund != nil, "WithRefundOnStatus", "the function is nil")
		checkOption(c.Refunds == nil, "WithRefundOnStatus", "an earlier option has chosen what to refund")
		c.Refunds = refund
	})
}
