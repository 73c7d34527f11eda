// Package valueset finds known secrets in text.
//
// There are two kinds of set. A [Set] holds the secrets of a whole program. It can have
// many, so it builds an index whose cost does not grow with their number (index.go). A
// [Few] holds the secrets of one request. It is built for every request, so it has only
// a small filter in front of a plain search (few.go).
//
// Both read only a sample of a few bytes in each stride of the text. The stride is
// shorter than the shortest secret, so one sample must fall inside any secret that is there.
package valueset

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// MaxValues is the most values that a Set holds.
const MaxValues = 100_000

// Span is the range [Start, End) of a text.
type Span struct{ Start, End int }

// Set is a changing set of values, searched at a cost that does not depend on
// their number. The zero Set is empty. Searches take no lock, and may run
// beside Add and Remove.
type Set struct {
	index atomic.Pointer[index] // nil while the set is empty

	mu      sync.Mutex
	values  map[string]bool
	needles map[string]*needle
	dead    int // removed needles that are still in the index
}

// needle is one form of one or more values.
type needle struct {
	text string
	uses atomic.Int32
}

// Add puts value in the set. Adding it again changes nothing.
func (s *Set) Add(value string) error {
	texts, err := forms(value)
	if err != nil {
		return err
	}
	value = strings.TrimSpace(value)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.values[value] {
		return nil
	}
	if len(s.values) >= MaxValues {
		return errors.New("100,000 values are registered already")
	}
	if s.values == nil {
		s.values, s.needles = map[string]bool{}, map[string]*needle{}
	}
	s.values[value] = true
	var added []*needle
	for _, text := range texts {
		n := s.needles[text]
		if n == nil {
			n = &needle{text: text}
			s.needles[text] = n
			added = append(added, n)
		}
		n.uses.Add(1)
	}
	x := s.index.Load()
	isTooShort := func(n *needle) bool { return len(n.text) < x.windowLen() }
	if x == nil || len(s.needles)+s.dead > len(x.chains) || slices.ContainsFunc(added, isTooShort) {
		s.rebuild()
		return nil
	}
	for _, n := range added {
		x.insert(n)
	}
	return nil
}

// AddAll puts the values of other in s, as far as s has room.
func (s *Set) AddAll(other *Set) {
	other.mu.Lock()
	values := slices.Collect(maps.Keys(other.values))
	other.mu.Unlock()
	for _, value := range values {
		_ = s.Add(value) // The other set accepted it, so it can fail only for want of room.
	}
}

// Remove takes value out of the set, if it is there.
func (s *Set) Remove(value string) {
	value = strings.TrimSpace(value)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.values[value] {
		return
	}
	delete(s.values, value)
	texts, _ := forms(value) // Add accepted it.
	for _, text := range texts {
		if s.needles[text].uses.Add(-1) == 0 {
			delete(s.needles, text)
			s.dead++
		}
	}
	if s.dead > len(s.needles) {
		s.rebuild()
	}
}

func (s *Set) rebuild() {
	s.dead = 0
	if len(s.needles) == 0 {
		s.index.Store(nil)
		return
	}
	shortest := MaxLen
	for text := range s.needles {
		shortest = min(shortest, len(text))
	}
	x := newIndex(len(s.needles), shortest)
	for _, n := range s.needles {
		x.insert(n)
	}
	s.index.Store(x)
}

// Empty reports whether the set has no values.
func (s *Set) Empty() bool { return s.index.Load() == nil }

// In reports whether text may hold one of the values.
func (s *Set) In(text string) bool {
	x := s.index.Load()
	return x != nil && len(text) >= x.windowLen() && x.holds(text)
}

// Append adds to dst the places in text that hold one of the values.
func (s *Set) Append(dst []Span, text string) []Span {
	if x := s.index.Load(); x != nil {
		return x.append(dst, text)
	}
	return dst
}
