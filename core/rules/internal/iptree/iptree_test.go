package iptree_test

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/belay/belay/core/rules/internal/iptree"
)

// near returns base with a few bits flipped, which makes clusters within clusters.
func near(rng *rand.Rand, base netip.Addr) netip.Addr {
	b := base.AsSlice()
	from := rng.IntN(8 * len(b))
	for range rng.IntN(6) {
		bit := from + rng.IntN(8*len(b)-from)
		b[bit/8] ^= 0x80 >> (bit % 8)
	}
	addr, _ := netip.AddrFromSlice(b)
	return addr.Unmap()
}

func TestTreeEqualsContains(t *testing.T) {
	var bases []netip.Addr
	for _, s := range []string{"0.0.0.0", "255.255.255.255", "10.1.2.3", "::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "2001:db8::ffff:ffff:ffff:ffff"} {
		bases = append(bases, netip.MustParseAddr(s))
	}
	for seed := range uint64(60) {
		rng := rand.New(rand.NewPCG(seed, 1)) //nolint:gosec // Seeded on purpose.
		prefixes := make([]netip.Prefix, 1<<(seed%10)-1)
		var b iptree.Builder
		var probes []netip.Addr
		for i := range prefixes {
			addr := near(rng, bases[rng.IntN(len(bases))])
			prefixes[i] = netip.PrefixFrom(addr, addr.BitLen()-rng.IntN(1+rng.IntN(addr.BitLen()+1)))
			b.Add(prefixes[i], uint32(i))
			if first := prefixes[i].Masked().Addr(); i < 60 {
				probes = append(probes, first, first.Prev().Unmap(), addr.Next().Unmap(), near(rng, addr))
			}
		}
		numbered := make([]netip.Prefix, len(prefixes))
		tree := b.Build(func(tag, n uint32) { numbered[n] = prefixes[tag].Masked() })

		for _, addr := range append(probes, bases...) {
			if !addr.IsValid() {
				continue
			}
			var got, want []netip.Prefix
			for n := tree.Innermost(addr); n != iptree.None; n = tree.Parent(n) {
				got = append(got, numbered[n])
			}
			for _, p := range prefixes {
				if p.Contains(addr) {
					want = append(want, p.Masked())
				}
			}
			slices.SortFunc(want, func(a, b netip.Prefix) int { return b.Bits() - a.Bits() })
			want = slices.Compact(want)
			if !slices.Equal(got, want) {
				t.Fatalf("seed %d: %v is in %v, want %v", seed, addr, got, want)
			}
		}
	}
}
