package ratelimit

import (
	"strconv"
	"time"
)

// Decision is the outcome of a request to spend. The zero Decision refuses.
type Decision struct {
	Allowed bool
	Reason  Reason
	// Limit is the most that the key can spend at once: the count, or the burst.
	Limit int64
	// Remaining is what it can spend now. A refused request spends nothing.
	Remaining int64
	// RetryAfter is set with ReasonLimited. After it the same request is allowed,
	// if the key has made no other.
	RetryAfter time.Duration
	// ResetAfter is when all of Limit is back.
	ResetAfter time.Duration
	// Degraded says that the store failed, and the [OnFailure] decided.
	Degraded bool
	// DryRun says that the request is allowed only because of [WithDryRun]. The other
	// fields describe the refusal that it would have met.
	DryRun bool
}

// Reason says why a request was allowed or refused.
type Reason uint8

// The reasons.
const (
	// ReasonUnavailable is for a request that could not be counted. It is allowed
	// only by [FailOpen]. Remaining and ResetAfter are not known.
	ReasonUnavailable Reason = iota
	// ReasonWithinLimit is for a request that was counted and allowed.
	ReasonWithinLimit
	// ReasonLimited is for a request that must wait.
	ReasonLimited
	// ReasonNeverFits is for a request that no wait will help: the limit is zero,
	// or the cost is above it or negative. Remaining and ResetAfter are not known.
	ReasonNeverFits
)

// String returns a stable name, such as "limited", for logs and metrics.
func (r Reason) String() string {
	names := [...]string{"unavailable", "within_limit", "limited", "never_fits"}
	if int(r) < len(names) {
		return names[r]
	}
	return "Reason(" + strconv.Itoa(int(r)) + ")"
}

func decide(limit Limit, cost int64, u Usage) Decision {
	d := Decision{
		Allowed: u.Taken, Reason: ReasonWithinLimit, ResetAfter: u.ClosesIn,
		Limit: limit.capacity(), Remaining: max(0, int64(limit.ceiling()-u.Spent)),
	}
	wait := u.ClosesIn
	if limit.Algorithm == AlgorithmSmooth {
		d.ResetAfter = limit.timeFor(u.Spent)
		wait = limit.timeFor(u.Spent + float64(cost-d.Limit))
	}
	if !u.Taken {
		d.Reason, d.RetryAfter = ReasonLimited, wait
	}
	return d
}
