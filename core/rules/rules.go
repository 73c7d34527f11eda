package rules

import "time"

// The limits on names and on a rule set.
const (
	// MaxTenantLen is the length in bytes of the longest tenant name.
	MaxTenantLen = 255
	maxValueLen  = 256 // bytes of a value or an ID
	maxNoteLen   = 4096
	maxValues    = 10_000_000
)

// RuleSet is one tenant's rules. The zero RuleSet allows everything.
type RuleSet struct {
	Allow Allowlist `json:"allow,omitzero"`
	Deny  []Rule    `json:"deny"`
}

// Allowlist exempts a request from the deny rules, except from those that are
// [Rule.Absolute]. It is enough that the request has any one of the listed values, or
// matches any one of the entries.
type Allowlist struct {
	Accounts  []string `json:"accounts,omitempty"`
	Nicknames []string `json:"nicknames,omitempty"`
	IPs       []string `json:"ips,omitempty"`

	// Entries are the exemptions that have a name. They are tried in order, and before
	// the lists above.
	Entries []AllowEntry `json:"entries,omitempty"`
}

// AllowEntry is a named part of an [Allowlist]. Like a [Rule], it matches a request if
// every field that it lists matches.
type AllowEntry struct {
	// ID is reported as [Decision.RuleID]. It shares its names with [Rule.ID].
	ID string `json:"id,omitempty"`
	// Note is as in [Rule.Note].
	Note string `json:"note,omitempty"`

	Accounts  []string `json:"accounts,omitempty"`
	Nicknames []string `json:"nicknames,omitempty"`
	IPs       []string `json:"ips,omitempty"`

	// Expires is as in [Rule.Expires].
	Expires time.Time `json:"expires,omitzero"`
}

// Rule denies a request if every field that it lists matches. A field matches if
// any of its values does, so one rule can hold a whole blocklist.
type Rule struct {
	// ID names the rule in decisions and logs. No two rules of a set share one.
	ID string `json:"id,omitempty"`
	// Priority chooses the rule to name when several match: the highest.
	Priority int `json:"priority,omitempty"`

	Accounts  []string `json:"accounts,omitempty"`
	Nicknames []string `json:"nicknames,omitempty"`
	// IPs holds addresses and CIDR prefixes.
	IPs       []string `json:"ips,omitempty"`
	Locations []string `json:"locations,omitempty"`
	// BankCards holds card numbers, or results of [CardKey.Hash].
	BankCards []string `json:"bank_cards,omitempty" redact:"mask"`

	// Absolute puts the rule before the allowlist, as a sanctions list needs.
	Absolute bool `json:"absolute,omitempty"`

	// Methods confines the rule to requests with one of these methods. GET also
	// stands for HEAD.
	Methods []string `json:"methods,omitempty"`
	// Routes confines the rule to requests whose path matches one of these patterns,
	// such as /refunds, /orders/{id}/pay or /admin/*. The package's overview has the
	// syntax.
	Routes []string `json:"routes,omitempty"`
	// Expires is the moment from which the rule no longer applies. Zero means never.
	Expires time.Time `json:"expires,omitzero"`
	// DryRun makes the rule deny nothing. A request that only such a rule would deny
	// is logged and allowed, with [Decision.DryRun] set.
	DryRun bool `json:"dry_run,omitempty"`
	// Note tells people why the rule exists, in up to 4,096 bytes. It is never logged.
	Note string `json:"note,omitempty"`
}
