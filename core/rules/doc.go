// Package rules decides whether a request may go on, by each tenant's allow and
// deny rules. When the rules cannot be had, the request is denied.
//
// A tenant's rules are a [RuleSet]: deny rules, and an [Allowlist] of exceptions. A
// [Rule] lists values for some of a request's signals, which are its account, nickname,
// IP address, location and bank card. The rule matches a [Request] when every signal that
// it lists has one of its values.
//
// An [Engine] loads a tenant's rule set from a [Store], compiles it to an indexed
// [Policy], and keeps that in memory. [Engine.Check] returns a [Decision]. A check of a
// tenant in memory takes no lock, allocates nothing and does not walk the rules.
//
// # Order
//
// The first of these that applies decides:
//
//  1. The rules are unavailable: deny.
//  2. A deny rule that is [Rule.Absolute] matches: deny.
//  3. The allowlist has the account, the nickname or the IP: allow.
//  4. Another deny rule matches: deny.
//  5. Otherwise: allow.
//
// Within steps 2 and 4, the highest priority comes first, and ties go by ID.
//
// # Values
//
// Rules and requests are normalised alike:
//
//   - An account is compared exactly.
//   - A nickname or location is trimmed, put in Unicode's normal form NFC, and compared
//     as by [strings.EqualFold].
//   - A card is reduced to its digits. A rule can hold a [CardKey.Hash] instead.
//   - An IP loses its zone, and IPv4-mapped IPv6 counts as IPv4. A rule can hold a
//     CIDR prefix. An IPv6 prefix never contains an IPv4 address. A NAT64 address, in
//     64:ff9b::/96, also matches the rules on the global IPv4 address inside it.
//
// # Methods and routes
//
// [Rule.Methods] and [Rule.Routes] confine a rule to some requests. A route is a pattern
// for the request's path, and is written the same way for every router:
//
//	/refunds           that path
//	/orders/{id}/pay   any one segment in the place of {id}; :id and * mean the same
//	/admin/*           /admin and all below it; {rest...} and *rest mean the same
//	/{$}               the root alone
//
// Letter case, percent-encoding, dot segments, and doubled or trailing slashes do not
// take a path out of a route.
//
// # Missing signals
//
// By default, a rule does not match a request that lacks one of its signals. Where a
// client could gain by leaving a signal out, use [WithMissingSignalsMatch].
//
// # Changing rules safely
//
// A rule with [Rule.DryRun] reports what it would deny, and denies nothing. A rule with
// [Rule.Expires] stops applying at that moment, with no reload. [Lint] finds rules that
// can never decide.
package rules
