package prefilter

import (
	"cmp"
	"math"
	"slices"
)

// profile numbers, for each lane, the set of pairs that a trigger needs there.
type profile [lanes]int

// bucket passes any mix of its triggers' pairs, so which triggers share one
// decides how often the first stage proposes a position in vain.
type bucket struct {
	uses []int32        // for each set of pairs, how many triggers need it
	pass [lanes]float64 // the summed shares of the sets in use
}

// change adds (1) or removes (-1) a trigger.
func (b *bucket) change(p profile, share []float64, by int32) {
	for lane, part := range p {
		b.uses[part] += by
		if b.uses[part] == max(by, 0) {
			b.pass[lane] += float64(by) * share[part]
		}
	}
}

// cost estimates how much more text the bucket would pass with p in it.
func (b *bucket) cost(p profile, share []float64) float64 {
	before, after := 1.0, 1.0
	for lane, part := range p {
		pass := b.pass[lane]
		before *= min(pass, 1)
		if b.uses[part] == 0 {
			pass += share[part]
		}
		after *= min(pass, 1)
	}
	return after - before
}

// assignBuckets returns which of n buckets each trigger goes in, given the share
// of text that has each part.
//
// The vaguest triggers choose first, while the buckets are empty, so that the many
// exact ones can keep away from them. Later rounds move each trigger to the bucket
// that has become the cheapest for it.
func assignBuckets(profiles []profile, share []float64, n int) []int {
	const rounds = 4
	buckets := make([]bucket, n)
	for i := range buckets {
		buckets[i].uses = make([]int32, len(share))
	}
	order, alone := make([]int, len(profiles)), make([]float64, len(profiles))
	for i, p := range profiles {
		order[i] = i
		alone[i] = buckets[0].cost(p, share)
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(alone[b], alone[a]) })

	home := make([]int, len(profiles))
	for round := range rounds {
		for _, i := range order {
			if round > 0 {
				buckets[home[i]].change(profiles[i], share, -1)
			}
			least := math.Inf(1)
			for b := range buckets {
				if cost := buckets[b].cost(profiles[i], share); cost < least {
					least, home[i] = cost, b
				}
			}
			buckets[home[i]].change(profiles[i], share, 1)
		}
	}
	return home
}
