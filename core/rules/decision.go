package rules

import "strconv"

// Decision is the outcome of a check. The zero Decision denies.
type Decision struct {
	Allowed bool
	Reason  Reason
	// RuleID is the ID of the [Rule] or the [AllowEntry] that decided, if one did.
	RuleID string
	// Stale says that the store is down and the last good policy decided; see
	// [WithStaleFor].
	Stale bool
	// DryRun says that the request is allowed only because of [WithDryRun] or
	// [Rule.DryRun]. Reason says why it would have been denied.
	DryRun bool
	// Err is the cause of [ReasonUnavailable]. It wraps the store's error, the
	// [*CompileError] or the context's error. Its text holds no card number.
	Err error
}

// Reason says why a request was allowed or denied.
type Reason uint8

// The reasons to deny, and then the reasons to allow.
const (
	// ReasonUnavailable is for rules that could not be had. A retry may succeed.
	ReasonUnavailable Reason = iota
	// ReasonDenied is for a deny rule that matched.
	ReasonDenied
	// ReasonMissingSignal is for a request that lacks a field that a deny rule
	// lists; see [WithMissingSignalsMatch], [WithStrictSignals] and [Request.Unknown].
	ReasonMissingSignal
	// ReasonBadTenant is for a tenant's name longer than [MaxTenantLen].
	ReasonBadTenant

	ReasonAllowedAccount
	ReasonAllowedNickname
	ReasonAllowedIP
	// ReasonNoMatch is for a request that nothing in the rule set matched.
	ReasonNoMatch
)

var reasonNames = [...]string{
	ReasonUnavailable:     "unavailable",
	ReasonDenied:          "denied",
	ReasonMissingSignal:   "missing_signal",
	ReasonBadTenant:       "bad_tenant",
	ReasonAllowedAccount:  "allowed_account",
	ReasonAllowedNickname: "allowed_nickname",
	ReasonAllowedIP:       "allowed_ip",
	ReasonNoMatch:         "no_match",
}

// String returns a stable name, such as "denied", for logs and metrics.
func (r Reason) String() string {
	if int(r) < len(reasonNames) {
		return reasonNames[r]
	}
	return "Reason(" + strconv.Itoa(int(r)) + ")"
}
