package prefilter

import "encoding/binary"

// step runs the automaton over the eight bytes in w. Each byte of the result
// that is not 0xff is a proposal.
func (t *table) step(w, carry uint64) (result, next uint64) {
	b, c, d := t[w>>16&pairMask], t[w>>32&pairMask], t[w>>48&pairMask]
	return t[w&pairMask] | b<<16 | c<<32 | d<<48 | carry, b>>48 | c>>32 | d>>16
}

// propose returns a bit for each of the 64 positions from i-lag on.
func (t *table) propose(s string, i int, carry uint64) (proposed, next uint64) {
	const low, high, gather = 0x7f7f7f7f7f7f7f7f, 0x8080808080808080, 0x0002040810204081
	_ = t[0]
	for k := 0; k < 64 && i < len(s)+lag; i, k = i+8, k+8 {
		var w, result uint64
		if i >= 0 && i < len(s)-7 {
			w = binary.LittleEndian.Uint64([]byte(s[i : i+8]))
		} else if i < len(s) {
			w = lastBytes(s, i)
		}
		result, carry = t.step(w, carry)
		// Set the top bit of each byte that is not 0xff, and gather those eight bits.
		open := ^result
		proposed |= ((((open&low + low) | open) & high) * gather >> 56) << (k % 64)
	}
	return proposed, carry
}

// lastBytes returns the fewer than eight bytes of s from i on, padded with zeros.
func lastBytes(s string, i int) uint64 {
	if len(s) >= 8 {
		return binary.LittleEndian.Uint64([]byte(s[len(s)-8:])) >> (8 * uint(i+8-len(s)))
	}
	var w uint64
	for j := len(s) - 1; j >= i; j-- {
		w = w<<8 | uint64(s[j])
	}
	return w
}

func (f *Filter) nextPortable(s string, from int) (int, Tags) {
	carry := uint64(unseen)
	for i := from; from < len(s) && i < len(s)+lag; i += 64 {
		var list proposals
		list[0], carry = f.table.propose(s, i, carry)
		if p, tags := f.first(s, i-lag, &list); tags != 0 {
			return p, tags
		}
	}
	return len(s), 0
}
