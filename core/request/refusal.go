package request

import "time"

// The codes of refusals. A code never changes its meaning, and later releases can add
// more. Each comment gives the HTTP status, and says whether a retry can succeed.
const (
	// CodeDenied (403) means that the tenant's rules do not allow the request. Do not retry.
	CodeDenied = "denied"
	// CodeRulesUnavailable (503) means that the request could not be checked. Retry.
	CodeRulesUnavailable = "rules_unavailable"

	// CodeRateLimited (429) means that a limit has been reached. Retry after the stated time.
	CodeRateLimited = "rate_limited"
	// CodeExceedsLimit (429) means that the request costs more than a limit ever allows. Do
	// not retry.
	CodeExceedsLimit = "exceeds_limit"
	// CodeLimiterUnavailable (503) means that the request could not be counted. Retry.
	CodeLimiterUnavailable = "limiter_unavailable"

	// CodeKeyMissing (400) means that the request needs an idempotency key. Do not retry.
	CodeKeyMissing = "key_missing"
	// CodeKeyInvalid (400) means that the idempotency key is malformed. Do not retry.
	CodeKeyInvalid = "key_invalid"
	// CodeKeyMismatch (422) means that the key was used for another request. Do not retry.
	CodeKeyMismatch = "key_mismatch"
	// CodeKeyInFlight (409) means that a request with this key is in progress. Retry with
	// the same key.
	CodeKeyInFlight = "key_in_flight"
	// CodeKeyHeld (409 or 500) means that a request with this key may have taken effect. Do
	// not retry, and above all not with a new key.
	CodeKeyHeld = "key_held"
	// CodeLeaseLost (409) means that another instance took the key over. Retry with the
	// same key.
	CodeLeaseLost = "lease_lost"
	// CodeStoreUnavailable (503) means that the store of keys is down or overloaded. Retry
	// with the same key.
	CodeStoreUnavailable = "store_unavailable"
	// CodeHandlerTimeout (503) means that the handler ran out of time. Retry with the same key.
	CodeHandlerTimeout = "handler_timeout"
	// CodeResponseNotKept (410) means that the request was carried out earlier, and that its
	// response was too large to store. Do not retry.
	CodeResponseNotKept = "response_not_kept"

	// CodeRequestUnreadable (400) means that the body, or a value in it, could not be read.
	// Do not retry.
	CodeRequestUnreadable = "request_unreadable"
	// CodeBodyTooLarge (413) means that the body is over a limit. Do not retry.
	CodeBodyTooLarge = "body_too_large"
	// CodeBodyConsumed (500) means that the service's own middleware read the body before
	// Belay could. Do not retry.
	CodeBodyConsumed = "body_consumed"
	// CodeHandlerFailed (any status from 400) is the stored answer to a handler that returned
	// an error and wrote nothing. Do not retry.
	CodeHandlerFailed = "handler_failed"
	// CodeInternal (500) means a panic, or another fault in the service. Do not retry.
	CodeInternal = "internal_error"
)

// Refusal says why Belay answers a request in place of its handler. It is for adapters.
type Refusal struct { //nolint:errname // It is an answer first, and an error only to pass through a store.
	// Status is the HTTP status. A transport that is not HTTP goes by the code.
	Status int
	// Code is one of this package's constants.
	Code string
	// Detail is for the client, and can be empty.
	Detail string
	// RetryAfter is how long the client should wait before a retry. Zero gives no advice.
	RetryAfter time.Duration
	// Cause is for the operator, and is never sent. It can be nil.
	Cause error
}

// Error returns the code and the detail.
func (r *Refusal) Error() string { return r.Code + ": " + r.Detail }

// Type returns the URI that names the kind of refusal, in the sense of RFC 9457. It is as
// stable as the code, and leads to the code's description.
func (r *Refusal) Type() string {
	return "https://github.com/belay/belay/blob/main/docs/problems.md#" + r.Code
}
