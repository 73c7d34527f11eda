// Package prefilter finds the positions in a text where any of some hundreds of
// short patterns begins.
//
// It works in three stages, of which the first two are approximate: they may pass
// a position where nothing begins, but never miss one. The first reads every byte
// and proposes a few positions in a hundred (automaton.go). It has an AVX2 form and
// a portable form. The second rejects nearly all of those (sieve.go), and the
// third checks the rest exactly, so both forms give the same answers.
package prefilter

import "unsafe"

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
	sieve  *sieve
	vector bool
	screen Screen // or nil
}

// A Screen returns those of the tags at s[p] that are worth stopping for. It must
// not keep s.
type Screen func(s string, p int, tags Tags) Tags

// New compiles triggers for the fastest form that the machine can run.
func New(triggers []Trigger) *Filter {
	f := &Filter{table: newTable(triggers), sieve: new(sieve), vector: hasVector}
	f.sieve.compile(triggers)
	return f
}

// Portable returns f in the form that runs everywhere, for tests to compare with.
func (f *Filter) Portable() *Filter {
	portable := *f
	portable.vector = false
	return &portable
}

// Screened returns a filter that passes over the triggers which screen rules out.
// That is quicker than searching again after each.
func (f *Filter) Screened(screen Screen) *Filter {
	screened := *f
	screened.screen = screen
	return &screened
}

// first returns the first of the proposals at which a trigger begins, and its tags.
// Bit k stands for the position base+k. With none, the tags are zero.
func (f *Filter) first(s string, base int, list *proposals) (int, Tags) {
	for {
		p, groups := f.sieve.sift(s, base, list)
		if groups == 0 {
			return 0, 0
		}
		tags := f.sieve.exact(s, p, groups)
		if tags != 0 && f.screen != nil {
			tags = f.screen(unretained(s), p, tags)
		}
		if tags != 0 {
			return p, tags
		}
	}
}

// unretained returns s, for a call through a function value that does not keep
// it. The compiler would otherwise assume that the call does, and move a caller's
// buffer from the stack to the heap. The runtime's noescape works the same way.
func unretained(s string) string {
	hidden := [2]uintptr{uintptr(unsafe.Pointer(unsafe.StringData(s))), uintptr(len(s))}
	return *(*string)(unsafe.Pointer(&hidden))
}
