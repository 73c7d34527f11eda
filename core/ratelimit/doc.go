// Package ratelimit limits how fast each key may spend units: requests, attempts or
// amounts of money.
//
// A [Limiter] applies one [Limit] to each [Key]. It keeps a counter for each key, which
// holds what the key has spent. [Window] empties the counter at the end of a period,
// [Smooth] empties it evenly, and [Lockout] empties it only once the key has been quiet
// for a whole period.
//
// [Limiter.AllowN] spends all of a cost or none of it, and returns a [Decision]. A
// refused request spends nothing.
//
// # Refunds and true costs
//
// [Limiter.Charge] spends like AllowN, and returns a [Charge] that can be settled once
// the work is done. [Charge.Refund] gives the cost back, as after a failure.
// [Charge.Settle] replaces an estimate with the true cost, as for the tokens that a
// language model used.
//
// A refund returns only the units that the counter still holds. If the window has ended
// or the key was reset, those units are already back, and the refund does nothing.
//
// # Sharing the counters
//
// A limiter counts in its own bounded memory or, with [WithStore], in a [Store] that
// several processes share, such as that of contrib/redisstore. The store has half a
// second to answer. While it fails or hangs, the [OnFailure] that you chose decides.
//
// # HTTP
//
// The RateLimit middleware of nethttpmw, ginmw and echomw finds a request's key and cost,
// sets the response's headers, and makes sure that a retry is charged only once.
package ratelimit
