package prefilter

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"
)

// sieve is the second stage. It has a shard for each value of the low bits of a
// position's first byte, and each shard has the triggers that can begin so.
type sieve [4]shard

// A shard puts its triggers in 64 groups, and has a table for each of a position's
// first eight bytes and for the byte before. An entry has a bit for each group with
// a trigger that allows that byte there. ANDing nine entries takes a few cycles and
// no branch, and leaves no bit for nearly all positions that were proposed in vain.
type shard struct {
	before [256]uint64
	bytes  [8][256]uint64
	groups [64][]entry
}

func (sv *sieve) shardOf(first byte) *shard { return &sv[int(first)%len(sv)] }

// entry is a trigger with a test that rejects most positions in one step: the
// bits that the first eight bytes of all its matches have in common.
type entry struct {
	mask, bits uint64
	*Trigger
}

func newEntry(t *Trigger) entry {
	e := entry{Trigger: t}
	for i := range min(8, len(t.Pattern)) {
		ones, zeros := byte(0xff), byte(0xff)
		for c := range t.Pattern[i].all {
			ones, zeros = ones&c, zeros&^c
		}
		e.mask |= uint64(ones|zeros) << (8 * i)
		e.bits |= uint64(ones) << (8 * i)
	}
	return e
}

// shape says which of a trigger's first bytes are fixed, up to letter case. A group
// passes any mix of its triggers' bytes, so it should have only one shape.
func (e entry) shape() (shape uint8) {
	const fixedBits = 7
	for i := range 8 {
		if bits.OnesCount8(byte(e.mask>>(8*i))) >= fixedBits {
			shape |= 1 << i
		}
	}
	return shape
}

// order sorts triggers so that neighbours have the same shape and begin alike.
func order(a, b entry) int {
	const longEnough = 6 // fixed bytes, past which the shape hardly matters
	kind := func(e entry) int {
		fixed := min(bits.TrailingZeros8(^e.shape()), longEnough)
		if e.NotAfter == (Set{}) {
			return 2 * fixed
		}
		return 2*fixed + 1
	}
	return cmp.Or(cmp.Compare(kind(a), kind(b)), cmp.Compare(bits.ReverseBytes64(a.bits), bits.ReverseBytes64(b.bits)))
}

// isVague reports whether a trigger has so few fixed bytes that it would make any
// others in its group pass.
func (e entry) isVague() bool { return bits.OnesCount8(e.shape()) <= 2 }

func (sv *sieve) compile(triggers []Trigger) {
	entries := make([]entry, len(triggers))
	for i := range triggers {
		entries[i] = newEntry(&triggers[i])
	}
	slices.SortStableFunc(entries, order)
	for i := range sv {
		sv[i].compile(slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
			firsts := e.at(0).masked(byte(len(sv) - 1))
			return !firsts.Has(byte(i))
		}))
	}
}

// compile gives each vague trigger a group of its own, while half the groups are
// left, and shares out the rest in order.
func (sh *shard) compile(entries []entry) {
	var others []entry
	taken := 0
	for _, e := range entries {
		if e.isVague() && taken < len(sh.groups)/2 {
			sh.groups[taken] = []entry{e}
			taken++
		} else {
			others = append(others, e)
		}
	}
	for i, e := range others {
		group := taken + i*(len(sh.groups)-taken)/len(others)
		sh.groups[group] = append(sh.groups[group], e)
	}
	for group, entries := range &sh.groups {
		var allowed [1 + len(sh.bytes)]Set
		for _, e := range entries {
			for i := range allowed {
				allowed[i] = allowed[i].Or(e.at(i - 1))
			}
		}
		for c := range allowed[0].all {
			sh.before[c] |= 1 << group
		}
		for i := range sh.bytes {
			for c := range allowed[i+1].all {
				sh.bytes[i][c] |= 1 << group
			}
		}
	}
}

// proposals has a bit for each position of a chunk.
type proposals [chunkWords]uint64

// A chunk is as many positions as are proposed before any is looked at. Stopping
// less often saves branches that cannot be predicted, and stopping more often saves
// reading past a trigger.
const (
	chunkWords = 4
	chunk      = 64 * chunkWords
)

// sift takes proposals out of list, in which bit k stands for the position base+k,
// until one passes. It returns that position and its groups, or else no groups.
func (sv *sieve) sift(s string, base int, list *proposals) (p int, groups uint64) {
	interior := uint(max(0, len(s)-8)) // how many positions have a byte before and eight bytes
	for i := range list {
		for word := list[i]; word != 0; {
			p = base + 64*i + bits.TrailingZeros64(word)
			word &= word - 1
			if uint(p-1) < interior {
				b := (*[9]byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(s)), p-1))
				sh := sv.shardOf(b[1])
				t := &sh.bytes
				groups = sh.before[b[0]] & t[0][b[1]] & t[1][b[2]] & t[2][b[3]] & t[3][b[4]] & t[4][b[5]] & t[5][b[6]] & t[6][b[7]] & t[7][b[8]]
			} else {
				groups = sv.atEdge(s, p)
			}
			if groups != 0 {
				list[i] = word
				return p, groups
			}
		}
		list[i] = 0
	}
	return 0, 0
}

// atEdge returns the groups that pass at a position near an end of s.
func (sv *sieve) atEdge(s string, p int) uint64 {
	if p < 0 || p >= len(s) {
		return 0
	}
	w, t := head(s, p), &sv.shardOf(s[p]).bytes
	return t[0][byte(w)] & t[1][byte(w>>8)] & t[2][byte(w>>16)] & t[3][byte(w>>24)] &
		t[4][byte(w>>32)] & t[5][byte(w>>40)] & t[6][byte(w>>48)] & t[7][byte(w>>56)]
}

// head returns the eight bytes at s[p], padded with zeros.
func head(s string, p int) uint64 {
	if len(s)-p >= 8 {
		return binary.LittleEndian.Uint64([]byte(s[p : p+8]))
	}
	return lastBytes(s, p)
}

// exact is the third stage. It returns the tags of the groups' triggers that begin at s[p].
func (sv *sieve) exact(s string, p int, groups uint64) Tags {
	w, sh := head(s, p), sv.shardOf(s[p])
	var tags Tags
	for ; groups != 0; groups &= groups - 1 {
		entries := sh.groups[bits.TrailingZeros64(groups)%len(sh.groups)]
		for i := range entries {
			if e := &entries[i]; w&e.mask == e.bits && tags&e.Tags != e.Tags && e.match(s, p) {
				tags |= e.Tags
			}
		}
	}
	return tags
}
