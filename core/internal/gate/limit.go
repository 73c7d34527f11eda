package gate

import (
	"context"
	"strconv"
	"time"

	"github.com/belay/belay/core/internal/nat64"
	"github.com/belay/belay/core/ratelimit"
	"github.com/belay/belay/core/request"
)

// CountBy says whose requests share a counter, within each tenant. A request that lacks
// what it is to be counted by is counted by its IP.
type CountBy int

// The ways to count.
const (
	ByAccount CountBy = iota
	ByTenant
	ByIP
	ByKey
)

// Limit counts requests with a limiter.
type Limit[R any] struct {
	Limiter *ratelimit.Limiter
	CountBy CountBy
	// Key is needed for [ByKey].
	Key func(R) (string, *request.Refusal)
	// Cost is nil if every request costs one.
	Cost func(R) (int64, *request.Refusal)
}

var (
	exceedsLimit       = &request.Refusal{Status: 429, Code: request.CodeExceedsLimit, Detail: "The request is more than the limit ever allows."}
	limiterUnavailable = &request.Refusal{Status: 503, Code: request.CodeLimiterUnavailable, Detail: "The request could not be counted. Try again later."}
)

// Take counts r, and returns nil if it may go on. It describes the limit in header, which
// is the response's.
func (g *Limit[R]) Take(ctx context.Context, scope *request.Scope, r R, header map[string][]string) *request.Refusal {
	key, cost, refusal := g.charge(scope, r)
	if refusal != nil {
		g.note(scope, "bad_request")
		reportCause(ctx, scope, "rate_limit_error", refusal.Cause)
		return refusal
	}
	d := g.Limiter.AllowN(ctx, key, cost)
	if !d.Allowed || d.Degraded {
		g.note(scope, d.Reason.String())
	}
	switch {
	case d.Degraded && d.Allowed:
		scope.Note("rate_limit_store", "failed")
	case d.Degraded:
		scope.Alert("rate_limit_store", "failed") // Without a record, the limiter's own log has the outage.
	}
	setRateHeaders(header, d)

	switch {
	case d.Allowed:
		return nil
	case d.Reason == ratelimit.ReasonLimited:
		return &request.Refusal{
			Status:     429,
			Code:       request.CodeRateLimited,
			Detail:     "The limit has been reached. Try again after the time in Retry-After.",
			RetryAfter: max(d.RetryAfter, time.Second),
		}
	case d.Reason == ratelimit.ReasonNeverFits:
		return exceedsLimit
	}
	return limiterUnavailable
}

// charge returns who pays for r, and how much.
func (g *Limit[R]) charge(scope *request.Scope, r R) (key ratelimit.Key, cost int64, refusal *request.Refusal) {
	who, _ := scope.Caller()
	key.Tenant = who.Tenant
	switch {
	case g.CountBy == ByAccount:
		key.Name = withKind("account:", who.Account)
	case g.CountBy == ByTenant && who.Tenant != "":
		key.Name = "tenant"
	case g.CountBy == ByKey:
		key.Name, refusal = g.Key(r)
		key.Name = withKind("key:", key.Name)
	}
	if key.Name == "" {
		key.Name = ratelimit.IPName(nat64.Unwrap(scope.Client().IP))
	}
	if g.Cost == nil || refusal != nil {
		return key, 1, refusal
	}
	cost, refusal = g.Cost(r)
	if cost < 0 && refusal == nil {
		refusal = Unreadable
	}
	return key, cost, refusal
}

// withKind keeps a client from choosing a name that is another's of another kind.
func withKind(kind, name string) string {
	if name == "" {
		return ""
	}
	return kind + name
}

func (g *Limit[R]) note(scope *request.Scope, reason string) {
	scope.Note("rate_limit", reason)
	scope.Note("rate_limiter", g.Limiter.Name())
}

// The names are in their canonical form.
const (
	limitHeader     = "Ratelimit-Limit"
	remainingHeader = "Ratelimit-Remaining"
	resetHeader     = "Ratelimit-Reset"
)

// setRateHeaders describes the limiter that refused or, of those that allowed, the one
// that has least left.
func setRateHeaders(header map[string][]string, d ratelimit.Decision) {
	if d.Reason == ratelimit.ReasonUnavailable {
		return
	}
	if outer := header[remainingHeader]; d.Allowed && len(outer) > 0 {
		left, err := strconv.ParseInt(outer[0], 10, 64)
		if err == nil && left <= d.Remaining {
			return
		}
	}
	// One allocation serves all three.
	values := []string{strconv.FormatInt(d.Limit, 10), strconv.FormatInt(d.Remaining, 10), Seconds(d.ResetAfter)}
	header[limitHeader] = values[0:1:1]
	if d.Reason == ratelimit.ReasonNeverFits {
		delete(header, remainingHeader)
		delete(header, resetHeader)
		return
	}
	header[remainingHeader] = values[1:2:2]
	header[resetHeader] = values[2:3:3]
}

// Seconds writes d in whole seconds. It rounds up, so that a client that waits that long
// has waited enough.
func Seconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}
