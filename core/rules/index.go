package rules

import (
	"math"
	"slices"
	"time"
)

// rank is a place in the order of evaluation. The least rank that matches decides.
type rank uint32

const noRank rank = math.MaxUint32

// moment is a time in microseconds since 1970, which holds any year that a rule can name.
type moment int64

// never is the expiry of a rule that has none.
const never moment = math.MaxInt64

func momentOf(t time.Time) moment { return moment(t.UnixMicro()) }

// condition is what a rule asks of a request.
type condition struct {
	values []value // in order of field; sorted, if the index has to compare them
	fields fieldSet
	dryRun bool // The index leaves the rule out.
}

// of returns the values of one field.
func (c *condition) of(f field) []value {
	from, _ := slices.BinarySearch(c.values, valueOf(f, 0))
	to, _ := slices.BinarySearch(c.values, valueOf(f+1, 0))
	return c.values[from:to]
}

// index finds the first rule that a request's values match.
//
// Each rule is filed under the values of one field: the one whose values it shares
// with the fewest rules. So rules that all name one country are filed by their
// accounts, and the country leads to none of them. Where many rules still meet
// under one value, they are filed again by a second field, and so on.
//
// A rule that expires stays in the index. It never hides the rules behind it, and a
// search passes over it once its time is up.
type index struct {
	conditions    []condition // by rank
	expiries      []moment    // by rank; nil if no rule expires
	root          [numFields][]branch
	unconditional branch // the rules that list no field, which only a view has
	nodes         []node // The first is not used.
	edges         map[edge]branch
}

func (x *index) expiry(r rank) moment {
	if x.expiries == nil {
		return never
	}
	return x.expiries[r]
}

// branch is the rules filed under one value.
type branch struct {
	sure rank   // the first that asks for nothing more and never expires, or noRank
	node uint32 // those before it, or zero; but see lone
}

// lone marks a branch whose only rule, in sure, asks for more or expires. The rest of
// node is then the rank of a rule that asks for the same. Rules that differ in one field
// so share one condition, which stays in the processor's cache.
const lone = 1 << 31

type node struct {
	scan  []rank   // the rules to try one by one, ascending
	split fieldSet // the fields by which the others are filed, in index.edges
}

type edge struct {
	node  uint32
	value value
}

// first returns the least rank that matches, or noRank.
func (x *index) first(values []value, now moment) rank {
	best := noRank
	for _, v := range values {
		best = x.follow(x.root[v.field()][v.number()], v.field().bit(), values, now, best)
	}
	return best
}

// follow returns the least of best and the ranks that match under a branch. The way
// to the branch has matched the fields in done.
func (x *index) follow(b branch, done fieldSet, values []value, now moment, best rank) rank {
	switch {
	case b.node == 0:
		return min(best, b.sure)
	case b.node&lone == 0:
		return x.search(b.node, done, values, now, min(best, b.sure))
	case b.sure < best && now < x.expiry(b.sure) && x.conditions[b.node&^lone].matches(done, values):
		return b.sure
	}
	return best
}

// search is follow for a node.
func (x *index) search(at uint32, done fieldSet, values []value, now moment, best rank) rank {
	n := &x.nodes[at]
	for _, r := range n.scan {
		if r >= best {
			break
		}
		if now < x.expiry(r) && x.conditions[r].matches(done, values) {
			best = r
		}
	}
	for _, v := range values {
		if !n.split.has(v.field()) {
			continue
		}
		if b, ok := x.edges[edge{at, v}]; ok {
			best = x.follow(b, done|v.field().bit(), values, now, best)
		}
	}
	return best
}

func (c *condition) matches(done fieldSet, values []value) bool {
	left := c.fields &^ done
	for _, v := range values {
		if left.has(v.field()) {
			if _, ok := slices.BinarySearch(c.values, v); ok {
				left &^= v.field().bit()
			}
		}
	}
	return left == 0
}
