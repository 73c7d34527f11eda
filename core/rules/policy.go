package rules

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/belay/belay/core/internal/nat64"
	"github.com/belay/belay/core/rules/internal/iptree"
	"github.com/belay/belay/core/rules/internal/routetree"
)

// Policy is a compiled rule set. It is immutable, and safe for concurrent use.
//
// Compiling gives each distinct value a number, and each rule a rank, which is its place
// in the order of evaluation. A check looks up the numbers of the request's values, and
// asks an index for the least rank that those numbers match.
type Policy struct {
	numbers  [numFields]map[string]uint32 // of normalised values, but not of IPs or routes
	prefixes iptree.Tree
	routes   routetree.Tree
	counts   [numFields]int // of each field's distinct values
	cardKeys []cardKeyUse

	index    index     // of the allowlist and the rules that are enforced
	outcomes []outcome // by rank

	denyFields fieldSet // the fields that any deny rule lists
	hasDryRun  bool
	views      sync.Map // of func() *view, by viewKey
}

// outcome is what a rule or a part of the allowlist decides.
type outcome struct {
	id     string
	reason Reason
}

// cardKeyUse is a key with which some of the policy's cards are hashed.
type cardKeyUse struct {
	id       keyID
	enforced bool // A rule that is not a dry run needs the key.
}

// missingMode says how a deny rule treats a signal that the request lacks.
type missingMode uint8

const (
	missingNeverMatches missingMode = iota
	missingMatches                  // WithMissingSignalsMatch
	missingDenies                   // WithStrictSignals
)

var errNoCardKey = errors.New("rules: the rules have cards hashed with a key that WithCardKeys was not given")

// Check decides r, whatever its Tenant, as an engine with no options would. A nil
// policy denies.
func (p *Policy) Check(r Request) Decision {
	if p == nil {
		return Decision{}
	}
	return p.decide(&r, missingNeverMatches, nil)
}

// Format implements [fmt.Formatter], and prints none of the policy's values.
func (p *Policy) Format(f fmt.State, _ rune) { fmt.Fprint(f, "rules.Policy") }

// usualMatches is room for the values that one request matches: an account, a nickname,
// a location, a method, a card in each form, a prefix of each length, and some routes.
const usualMatches = 4 + 1 + maxCardKeys + 129 + 16

func (p *Policy) decide(r *Request, mode missingMode, keys []*CardKey) Decision {
	var room [usualMatches]value
	values, ok := p.lookUp(room[:0], r, keys)
	if !ok {
		return Decision{Reason: ReasonUnavailable, Err: errNoCardKey}
	}
	now := p.timeOf(r)

	first := p.index.first(values, now)
	matched := outcome{reason: ReasonNoMatch}
	if first != noRank {
		matched = p.outcomes[first]
	}
	if matched.reason == ReasonDenied {
		return Decision{Reason: ReasonDenied, RuleID: matched.id}
	}

	// The request passes, unless one of the rules that the index leaves out comes before
	// the allowlist's match.
	missing := fieldSet(r.Unknown) & signalFields
	if mode != missingNeverMatches {
		missing |= r.emptySignals()
	}
	missing &= p.denyFields
	ignored := missing
	if mode == missingDenies {
		ignored = signalFields
	}
	if missing != 0 {
		if at := p.view(viewKey{listing: missing, ignored: ignored}).first(values, now); at < first {
			return Decision{Reason: ReasonMissingSignal, RuleID: p.outcomes[at].id}
		}
	}
	if p.hasDryRun {
		if at := p.view(viewKey{dryRun: true, listing: allFields}).first(values, now); at < first {
			return Decision{Allowed: true, DryRun: true, Reason: ReasonDenied, RuleID: p.outcomes[at].id}
		}
	}
	if p.hasDryRun && missing != 0 {
		if at := p.view(viewKey{dryRun: true, listing: missing, ignored: ignored}).first(values, now); at < first {
			return Decision{Allowed: true, DryRun: true, Reason: ReasonMissingSignal, RuleID: p.outcomes[at].id}
		}
	}
	return Decision{Allowed: true, Reason: matched.reason, RuleID: matched.id}
}

// timeOf returns the time of r. It reads the clock only if some rule expires.
func (p *Policy) timeOf(r *Request) moment {
	switch {
	case p.index.expiries == nil:
		return 0
	case r.Time.IsZero():
		return momentOf(time.Now())
	}
	return momentOf(r.Time)
}

// lookUp appends the policy's values that r matches. It fails if r has a card that
// cannot be compared for want of a key.
func (p *Policy) lookUp(values []value, r *Request, keys []*CardKey) (_ []value, ok bool) {
	known := ^fieldSet(r.Unknown)
	if n, ok := p.numbers[account][r.Account]; ok && known.has(account) {
		values = append(values, valueOf(account, n))
	}
	if p.prefixes.Len() > 0 && r.IP.IsValid() && known.has(ip) {
		values = p.appendPrefixes(values, p.prefixes.Innermost(r.IP))
		if inner := nat64.Unwrap(r.IP); inner != r.IP {
			values = p.appendPrefixes(values, p.prefixes.Innermost(inner))
		}
	}
	var buf scratch
	if p.numbers[nickname] != nil && known.has(nickname) {
		values = p.appendKnown(values, nickname, buf.fold(r.Nickname))
	}
	if p.numbers[location] != nil && known.has(location) {
		values = p.appendKnown(values, location, buf.fold(r.Location))
	}
	if p.numbers[method] != nil {
		values = p.appendKnown(values, method, buf.fold(r.Method))
	}
	if p.routes.Len() > 0 {
		var room [16]uint32
		matches := p.routes.AppendMatches(room[:0], r.Path)
		for _, n := range p.routes.AppendMatches(matches, r.OriginalPath) {
			values = append(values, valueOf(route, n))
		}
	}
	if p.numbers[bankCard] == nil || !known.has(bankCard) {
		return values, true
	}
	return p.appendCard(values, buf.digits(r.BankCard), keys)
}

// appendCard appends the card with these digits, in clear and under each key.
func (p *Policy) appendCard(values []value, digits []byte, keys []*CardKey) (_ []value, ok bool) {
	if len(digits) == 0 {
		return values, true
	}
	for _, use := range p.cardKeys {
		if key := keyWithID(keys, use.id); key != nil {
			h := key.hash(digits)
			values = p.appendKnown(values, bankCard, h[:])
		} else if use.enforced {
			return nil, false
		}
	}
	return p.appendKnown(values, bankCard, digits), true
}

func keyWithID(keys []*CardKey, id keyID) *CardKey {
	if i := slices.IndexFunc(keys, func(k *CardKey) bool { return k.id == id }); i >= 0 {
		return keys[i]
	}
	return nil
}

func (p *Policy) appendKnown(values []value, f field, normal []byte) []value {
	if n, ok := p.numbers[f][string(normal)]; ok {
		return append(values, valueOf(f, n))
	}
	return values
}

// appendPrefixes appends prefix n and those that contain it.
func (p *Policy) appendPrefixes(values []value, n uint32) []value {
	for ; n != iptree.None; n = p.prefixes.Parent(n) {
		values = append(values, valueOf(ip, n))
	}
	return values
}

func (p *Policy) empty() bool { return len(p.outcomes) == 0 }
