// Package prefilter finds the positions in a text where any of some hundreds of
// short patterns begins.
//
// It works in two stages. The first is fast and approximate: it may propose a
// position where nothing begins, but never misses one. It has an AVX2 form and
// a portable form. The second, which they share, checks each proposal exactly,
// so both forms give the same answers.
package prefilter

import "encoding/binary"

// Tags is a set of bits that the caller attaches to its triggers.
type Tags uint32

// Trigger is a pattern of one or more bytes, each drawn from a set.
type Trigger struct {
	Pattern []Set
	Tags    Tags
	// NotAfter holds the bytes that cannot come right before a match. The letter
	// of an escaped line break or tab does not count, because it is no letter
	// once the text is decoded.
	NotAfter Set
}

// at returns the bytes that can stand at offset i from a match.
func (t *Trigger) at(i int) Set {
	switch {
	case i == -1:
		return t.NotAfter.Not().Or(escapeLetters)
	case i < len(t.Pattern):
		return t.Pattern[i]
	}
	return anyByte
}

var escapeLetters = Of("nrt")

func followsEscape(s string, i int) bool {
	return i >= 2 && s[i-2] == '\\' && escapeLetters.Has(s[i-1])
}

func (t *Trigger) match(s string, i int) bool {
	rest := s[i:]
	if len(rest) < len(t.Pattern) || i > 0 && t.NotAfter.Has(s[i-1]) && !followsEscape(s, i) {
		return false
	}
	for j := range t.Pattern {
		if !t.Pattern[j].Has(rest[j]) {
			return false
		}
	}
	return true
}

// Filter is a compiled set of triggers. It is safe for concurrent use.
type Filter struct {
	table  *table
	vector bool
	// The triggers that can begin with a pair of bytes are
	// entries[index[h]:index[h+1]], where h is the pair's slot.
	index   [slots + 1]int32
	entries []entry
}

// entry is a trigger with a test that rejects most positions in one step: the
// bits that the first eight bytes of all its matches have in common.
type entry struct {
	mask, bits uint64
	*Trigger
}

const slots = 1 << 10

func slot(a, b byte) int { return int(a&31)<<5 | int(b&31) }

// Portable returns f in the form that runs everywhere, for tests to compare with.
func (f *Filter) Portable() *Filter {
	portable := *f
	portable.vector = false
	return &portable
}

// New compiles triggers for the fastest form that the machine can run.
func New(triggers []Trigger) *Filter {
	var bySlot [slots][]entry
	for _, t := range triggers {
		e := entry{Trigger: &t}
		for i := range min(8, len(t.Pattern)) {
			ones, zeros := byte(0xff), byte(0xff)
			for c := range t.Pattern[i].all {
				ones, zeros = ones&c, zeros&^c
			}
			e.mask |= uint64(ones|zeros) << (8 * i)
			e.bits |= uint64(ones) << (8 * i)
		}
		for a := range t.at(0).masked(31).all {
			for b := range t.at(1).masked(31).all {
				bySlot[slot(a, b)] = append(bySlot[slot(a, b)], e)
			}
		}
	}
	f := &Filter{table: newTable(triggers), vector: hasVector}
	for h, entries := range &bySlot {
		f.entries = append(f.entries, entries...)
		f.index[h+1] = int32(len(f.entries))
	}
	return f
}

// exact returns the tags of the triggers that begin at s[i].
func (f *Filter) exact(s string, i int) Tags {
	var head uint64
	if len(s)-i >= 8 {
		head = binary.LittleEndian.Uint64([]byte(s[i : i+8]))
	} else {
		head = lastBytes(s, i)
	}
	h := slot(byte(head), byte(head>>8))
	entries := f.entries[f.index[h]:f.index[h+1]]
	var tags Tags
	for j := range entries {
		if e := &entries[j]; head&e.mask == e.bits && tags&e.Tags != e.Tags && e.match(s, i) {
			tags |= e.Tags
		}
	}
	return tags
}
