package prefilter

// The first stage is a shift-or automaton that reads two bytes a step.
//
// A table has an entry for each pair of bytes. The entry has four lanes of 16
// bits, one bit for each bucket of triggers; a clear bit in lane k says that the
// pair can be the k-th from the end in an eight-byte window that begins with one
// of the bucket's triggers. Lay the entries of successive pairs over each other,
// each one lane further on, and OR them: a bit that stays clear is a proposal.
//
// A trigger can begin on either byte of a pair, so it is entered twice. The low
// eight buckets are for the first byte and the high eight for the second, which
// makes each byte of the result stand for one position.
const (
	lanes = 4
	// lag is how far a proposal's byte lies behind the position that it stands for.
	lag = 2 * (lanes - 1)
	// unseen is the carry at the start of a search: nothing can begin before it.
	unseen = 1<<(8*lag) - 1
)

// The table is indexed by the two bytes themselves. The masks shrink it by
// reading some bytes as others, at the price of rare false proposals.
const (
	firstMask  = 0x7f
	secondMask = 0x7f
	pairMask   = secondMask<<8 | firstMask
)

type table [pairMask + 1]uint64

// pairs is a set of byte pairs, masked.
type pairs struct{ first, second Set }

func newPairs(first, second Set) pairs {
	return pairs{first.masked(firstMask), second.masked(secondMask)}
}

func newTable(triggers []Trigger) *table {
	t, every := new(table), newPairs(anyByte, anyByte)
	var passesAll uint64
	for parity := range 2 {
		profiles, parts, shares := describe(triggers, parity)
		passes := make([]uint64, len(parts))
		for i, bucket := range assignBuckets(profiles, shares, 8) {
			for lane, part := range profiles[i] {
				passes[part] |= 1 << (16*(lanes-1-lane) + 8*parity + bucket)
			}
		}
		for i, part := range parts {
			if part == every {
				passesAll |= passes[i]
				continue
			}
			for b := range part.second.all {
				for a := range part.first.all {
					t[int(b)<<8|int(a)] |= passes[i]
				}
			}
		}
	}
	for i := range t {
		t[i] = ^(t[i] | passesAll)
	}
	return t
}

// describe returns the triggers' profiles for when they begin on the first (0) or
// second (1) byte of a pair, and the sets and shares that the profiles number.
func describe(triggers []Trigger, parity int) (profiles []profile, parts []pairs, shares []float64) {
	var numbers [lanes]map[pairs]int
	for lane := range numbers {
		numbers[lane] = map[pairs]int{}
	}
	for _, t := range triggers {
		var p profile
		for lane := range p {
			part := newPairs(t.at(2*lane-parity), t.at(2*lane+1-parity))
			if _, ok := numbers[lane][part]; !ok {
				numbers[lane][part] = len(parts)
				parts = append(parts, part)
				shares = append(shares, part.share())
			}
			p[lane] = numbers[lane][part]
		}
		profiles = append(profiles, p)
	}
	return profiles, parts, shares
}
