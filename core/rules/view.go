package rules

import "sync"

// view is a second index, over some of a policy's deny rules and some of their fields.
//
// The main index finds rules by the values that a request has. It therefore cannot find
// the rules that a missing signal might have matched. A view can: it holds the rules
// that list the missing signal, with that condition taken out. The rules that are dry
// runs have a view too, so that they never hide a rule that is enforced.
//
// A view is built by the first check that needs it. A service needs only a few, since
// its requests lack the same signals again and again.
type view struct {
	index index
	ranks []rank // the policy's rank for each of the view's own
}

// viewKey says what a view holds.
type viewKey struct {
	dryRun  bool     // the rules that are dry runs, or else those that are enforced
	listing fieldSet // only the rules that list one of these fields
	ignored fieldSet // the fields that count as matching
}

// first returns the policy's least rank that matches in the view, or noRank.
func (v *view) first(values []value, now moment) rank {
	best := v.index.follow(v.index.unconditional, 0, values, now, noRank)
	for _, val := range values {
		// A field that no rule of the view lists has no branches.
		if branches := v.index.root[val.field()]; branches != nil {
			best = v.index.follow(branches[val.number()], val.field().bit(), values, now, best)
		}
	}
	if best == noRank {
		return noRank
	}
	return v.ranks[best]
}

func (p *Policy) view(key viewKey) *view {
	built, ok := p.views.Load(key)
	if !ok {
		built, _ = p.views.LoadOrStore(key, sync.OnceValue(func() *view { return p.buildView(key) }))
	}
	return built.(func() *view)()
}

func (p *Policy) buildView(key viewKey) *view {
	var (
		v          view
		conditions []condition
		expiries   []moment
		counts     [numFields]int
	)
	for r, whole := range p.index.conditions {
		belongs := p.outcomes[r].reason == ReasonDenied && whole.dryRun == key.dryRun && whole.fields&key.listing != 0
		if !belongs {
			continue
		}
		rest := condition{fields: whole.fields &^ key.ignored}
		for f := range numFields {
			if rest.fields.has(f) {
				rest.values = append(rest.values, whole.of(f)...)
				counts[f] = p.counts[f]
			}
		}
		expiry := p.index.expiry(rank(r))
		conditions = append(conditions, rest)
		expiries = append(expiries, expiry)
		v.ranks = append(v.ranks, rank(r))
		if rest.fields == 0 && expiry == never {
			break // This rule always matches, so no later one can come first.
		}
	}
	v.index = newIndex(conditions, expiries, counts)
	return &v
}
