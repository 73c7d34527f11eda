package rules

import (
	"errors"
	"fmt"
	"net/netip"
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

	if r.Unknown != 0 || mode != missingNeverMatches || p.hasDryRun {
		if d, found := p.decideByViews(r, mode, values, now, first); found {
			return d
		}
	}
	return Decision{Allowed: true, Reason: matched.reason, RuleID: matched.id}
}

// decideByViews looks for a rule that the main index leaves out, and that comes before the
// rank first: one that a missing signal might have matched, or else one in a dry run.
func (p *Policy) decideByViews(r *Request, mode missingMode, values []value, now moment, first rank) (_ Decision, found bool) {
	missing := fieldSet(r.Unknown) & signalFields
	if mode != missingNeverMatches {
		missing |= r.emptySignals()
	}
	missing &= p.denyFields
	ignored := missing
	if mode == missingDenies {
		ignored = signalFields
	}
	for _, key := range [...]viewKey{
		{listing: missing, ignored: ignored},
		{dryRun: true, listing: allFields},
		{dryRun: true, listing: missing, ignored: ignored},
	} {
		isEmpty := key.listing == 0 || key.dryRun && !p.hasDryRun
		if isEmpty {
			continue
		}
		at := p.view(key).first(values, now)
		if at >= first {
			continue
		}
		reason := ReasonDenied
		if key.ignored != 0 {
			reason = ReasonMissingSignal
		}
		return Decision{Allowed: key.dryRun, DryRun: key.dryRun, Reason: reason, RuleID: p.outcomes[at].id}, true
	}
	return Decision{}, false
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
		if r.IP.Is6() {
			values = p.appendNAT64(values, r.IP)
		}
	}
	if p.numbers[nickname] != nil && known.has(nickname) {
		values = p.appendFolded(values, nickname, r.Nickname)
	}
	if p.numbers[location] != nil && known.has(location) {
		values = p.appendFolded(values, location, r.Location)
	}
	if p.numbers[method] != nil {
		values = p.appendFolded(values, method, r.Method)
	}
	if p.routes.Len() > 0 {
		values = p.appendRoutes(values, r)
	}
	if p.numbers[bankCard] == nil || !known.has(bankCard) {
		return values, true
	}
	return p.appendCard(values, r.BankCard, keys)
}

func (p *Policy) appendFolded(values []value, f field, text string) []value {
	var buf scratch
	return p.appendKnown(values, f, buf.fold(text))
}

// appendNAT64 appends the prefixes of the IPv4 address inside addr, if there is one.
func (p *Policy) appendNAT64(values []value, addr netip.Addr) []value {
	if inner := nat64.Unwrap(addr); inner.Is4() {
		return p.appendPrefixes(values, p.prefixes.Innermost(inner))
	}
	return values
}

func (p *Policy) appendRoutes(values []value, r *Request) []value {
	var room [16]uint32
	matches := p.routes.AppendMatches(room[:0], r.Path)
	for _, n := range p.routes.AppendMatches(matches, r.OriginalPath) {
		values = append(values, valueOf(route, n))
	}
	return values
}

// appendCard appends the card, in clear and under each key.
func (p *Policy) appendCard(values []value, card string, keys []*CardKey) (_ []value, ok bool) {
	var buf scratch
	digits := buf.digits(card)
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
