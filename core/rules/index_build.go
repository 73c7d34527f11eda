package rules

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

const (
	// maxScan is the most rules under one value that are not filed again.
	maxScan = 4
	// maxGrowth bounds the index by the size of the rules. Filing a rule by two
	// fields takes an entry for each pair of values, so a rule that would take more
	// than maxGrowth entries for each of its values is scanned instead.
	maxGrowth = 16
)

type indexBuilder struct {
	index
	shared [numFields][]uint32 // how many rules have each value; zero between uses

	firstToAsk map[string]rank // by the fields that are done and the values of the others
	twins      map[filing]rank // results of twin
}

type filing struct {
	rank rank
	done fieldSet
}

// newIndex takes the rules' conditions and expiries by rank, and the number of distinct
// values of each field.
func newIndex(conditions []condition, expiries []moment, counts [numFields]int) index {
	b := indexBuilder{
		index:      index{conditions: conditions, expiries: expiries, nodes: make([]node, 1), edges: make(map[edge]branch)},
		firstToAsk: make(map[string]rank),
		twins:      make(map[filing]rank),
	}
	for f, n := range counts {
		if n > 0 {
			b.root[f] = slices.Repeat([]branch{{sure: noRank}}, n)
		}
	}

	// Most rules list one field and never expire, so one value is all that they need.
	var unconditional, others []rank
	for i := range conditions {
		c, r := &conditions[i], rank(i)
		switch {
		case c.dryRun:
		case c.fields == 0:
			unconditional = append(unconditional, r)
		case bits.OnesCount8(uint8(c.fields)) == 1 && b.expiry(r) == never:
			for _, v := range c.values {
				at := &b.root[v.field()][v.number()]
				at.sure = min(at.sure, r)
			}
		default:
			slices.Sort(c.values)
			c.values = slices.Compact(c.values)
			others = append(others, r)
		}
	}
	b.unconditional = b.branch(noRank, unconditional, 0)
	if len(others) > 0 {
		for f, n := range counts {
			b.shared[f] = make([]uint32, n)
		}
		b.file(others, 0, func(v value, ranks []rank) {
			at := &b.root[v.field()][v.number()]
			*at = b.branch(at.sure, ranks, v.field().bit())
		})
	}
	return b.index
}

// file calls under for each value under which it files some of ranks, with those
// in ascending order. It uses no field in done.
func (b *indexBuilder) file(ranks []rank, done fieldSet, under func(value, []rank)) {
	b.count(ranks, done, 1)
	var pairs []uint64
	for _, r := range ranks {
		for _, v := range b.rarest(&b.conditions[r], done) {
			pairs = append(pairs, uint64(v)<<32|uint64(r))
		}
	}
	b.count(ranks, done, math.MaxUint32) // that is, -1

	slices.Sort(pairs)
	filed, from := make([]rank, len(pairs)), 0
	for i, pair := range pairs {
		filed[i] = rank(pair)
		lastOfValue := i+1 == len(pairs) || pairs[i+1]>>32 != pair>>32
		if lastOfValue {
			under(value(pair>>32), filed[from:i+1])
			from = i + 1
		}
	}
}

// count adds delta to b.shared for each value that the rules list outside the fields in done.
func (b *indexBuilder) count(ranks []rank, done fieldSet, delta uint32) {
	for _, r := range ranks {
		c := &b.conditions[r]
		for f := range numFields {
			if (c.fields &^ done).has(f) {
				for _, v := range c.of(f) {
					b.shared[f][v.number()] += delta
				}
			}
		}
	}
}

// rarest returns the values of the field whose most shared value is least shared.
func (b *indexBuilder) rarest(c *condition, done fieldSet) (rarest []value) {
	least := uint32(math.MaxUint32)
	for f := range numFields {
		if !(c.fields &^ done).has(f) {
			continue
		}
		values, most := c.of(f), uint32(0)
		for _, v := range values {
			most = max(most, b.shared[f][v.number()])
		}
		if most < least {
			least, rarest = most, values
		}
	}
	return rarest
}

// branch returns the branch for ranks, whose fields in done have matched. Those
// from sure on can never come first.
func (b *indexBuilder) branch(sure rank, ranks []rank, done fieldSet) branch {
	for i, r := range ranks {
		alwaysMatches := b.conditions[r].fields == done && b.expiry(r) == never
		if r > sure || alwaysMatches {
			sure, ranks = min(sure, r), ranks[:i]
			break
		}
	}
	if len(ranks) == 0 {
		return branch{sure: sure}
	}
	if len(ranks) == 1 && sure == noRank {
		return branch{ranks[0], lone | uint32(b.twin(ranks[0], done))}
	}
	at := uint32(len(b.nodes))
	if len(ranks) <= maxScan {
		b.nodes = append(b.nodes, node{scan: ranks})
		return branch{sure, at}
	}
	n, again := node{}, []rank(nil)
	for _, r := range ranks {
		if b.conditions[r].fitsAgain(done) {
			again = append(again, r)
		} else {
			n.scan = append(n.scan, r)
		}
	}
	b.nodes = append(b.nodes, n)
	b.file(again, done, func(v value, ranks []rank) {
		b.edges[edge{at, v}] = b.branch(noRank, ranks, done|v.field().bit())
		b.nodes[at].split |= v.field().bit()
	})
	return branch{sure, at}
}

// twin returns a rule, perhaps r, that asks for the same as r beyond the fields in done.
func (b *indexBuilder) twin(r rank, done fieldSet) rank {
	if twin, ok := b.twins[filing{r, done}]; ok {
		return twin
	}
	asks := []byte{byte(done)}
	for _, v := range b.conditions[r].values {
		if !done.has(v.field()) {
			asks = binary.LittleEndian.AppendUint32(asks, uint32(v))
		}
	}
	twin, ok := b.firstToAsk[string(asks)]
	if !ok {
		twin = r
		b.firstToAsk[string(asks)] = r
	}
	b.twins[filing{r, done}] = twin
	return twin
}

// fitsAgain reports whether c, filed by the fields in done, can be filed by another.
func (c *condition) fitsAgain(done fieldSet) bool {
	copies, left := int64(1), int64(0)
	for f := range numFields {
		n := int64(len(c.of(f)))
		if done.has(f) {
			copies *= n
		} else {
			left += n
		}
	}
	return left > 0 && copies*left <= maxGrowth*int64(len(c.values))
}
