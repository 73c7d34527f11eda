package iptree

import "math/bits"

// finder searches the prefixes of one address family by where they begin. Each node
// divides its span into about as many equal slots as it has prefixes, so evenly spread
// prefixes need one node, and each cluster adds one level.
type finder struct {
	from, to uint32 // the family's place among the prefixes
	nodes    []node
}

type node struct {
	min   key
	shift uint
	// A slot holds the number of the first prefix that begins in or after it or, with
	// the isNode bit, of the node that divides it further.
	slots []uint32
}

const (
	isNode  = 1 << 31
	maxScan = 6 // the most prefixes in a slot that has no node, unless they begin together
)

// newFinder returns the finder for prefixes[from:].
func newFinder(prefixes []prefix, from int) finder {
	f := finder{from: uint32(from), to: uint32(len(prefixes))}
	if from < len(prefixes) {
		f.divide(prefixes, from, len(prefixes))
	}
	return f
}

// divide adds a node for prefixes[from:to], and returns its index.
func (f *finder) divide(prefixes []prefix, from, to int) uint32 {
	n := node{min: prefixes[from].first}
	span := prefixes[to-1].first.minus(n.min)
	n.shift = uint(max(0, span.bitLen()-bits.Len(uint(to-from))))
	n.slots = make([]uint32, span.shiftRight(n.shift).lo+1)
	index := uint32(len(f.nodes))
	f.nodes = append(f.nodes, n)
	for slot := range n.slots {
		end := from
		for end < to && n.slotOf(prefixes[end].first) == slot {
			end++
		}
		n.slots[slot] = uint32(from)
		isCrowded := end-from > maxScan && prefixes[from].first != prefixes[end-1].first
		if isCrowded {
			n.slots[slot] = isNode | f.divide(prefixes, from, end)
		}
		from = end
	}
	return index
}

// slotOf gives a key outside the node's span the nearest slot.
func (n *node) slotOf(k key) int {
	if k.less(n.min) {
		return 0
	}
	if d := k.minus(n.min).shiftRight(n.shift); d.hi == 0 && d.lo < uint64(len(n.slots)) {
		return int(d.lo)
	}
	return len(n.slots) - 1
}

// find returns the last prefix that begins at or before k, or None.
func (f *finder) find(prefixes []prefix, k key) uint32 {
	if len(f.nodes) == 0 {
		return None
	}
	i := uint32(isNode)
	for i&isNode != 0 {
		n := &f.nodes[i&^isNode]
		i = n.slots[n.slotOf(k)]
	}
	for i < f.to && !k.less(prefixes[i].first) {
		i++
	}
	if i == f.from {
		return None
	}
	return i - 1
}
