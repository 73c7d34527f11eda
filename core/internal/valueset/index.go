package valueset

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"
	"sync/atomic"
)

// index finds each needle by a window: some bytes from somewhere inside it.
//
// The search samples five bytes at every stride-th position, and a window is four
// bytes longer than the stride. So one sample must fall inside the window, and a
// Bloom filter of the window's five-byte pieces rejects nearly all others. A sample
// that passes leads, through each window that it could be part of, to a hash chain
// of needles. The stride is as long as the shortest needle allows.
//
// There is one writer at a time, and it only adds, so readers need no lock.
type index struct {
	filter []atomic.Uint64
	chains []atomic.Pointer[link]
	// The shifts turn a hash into a place in each table.
	filterShift, chainShift uint
	stride                  int
}

type link struct {
	head   uint64 // the first eight bytes of the window
	offset int    // of the window in the needle
	needle *needle
	next   *link
}

const (
	sampleLen = 5
	maxStride = 16
	mixer     = 0x9e3779b97f4a7c15
)

// newIndex returns an index with room for n needles and some more, of which none
// may be shorter than shortest.
func newIndex(n, shortest int) *index {
	stride := min(shortest-sampleLen+1, maxStride)
	chainOrder := bits.Len(uint(max(n+n/4, 255)))
	filterOrder := chainOrder + bits.Len(uint(stride-1)) - 2 // a word for every four pieces
	return &index{
		filter:      make([]atomic.Uint64, 1<<filterOrder),
		chains:      make([]atomic.Pointer[link], 1<<chainOrder),
		filterShift: uint(64 - filterOrder),
		chainShift:  uint(64 - chainOrder),
		stride:      stride,
	}
}

// windowLen is also the length of the shortest needle that the index can take.
func (x *index) windowLen() int { return x.stride + sampleLen - 1 }

func load(s string, i int) uint64 { return binary.LittleEndian.Uint64([]byte(s[i : i+8])) }

// probe returns the filter word and the bits in it for a sample, which is in
// the top five bytes of w.
func (x *index) probe(w uint64) (*atomic.Uint64, uint64) {
	h := (w >> (64 - 8*sampleLen)) * mixer
	return &x.filter[h>>(x.filterShift&63)], 1<<(h>>18&63) | 1<<(h>>24&63) | 1<<(h>>30&63)
}

// chain returns the chain for the window that starts at s[at]. Its first and last
// eight bytes choose it.
func (x *index) chain(s string, at int) *atomic.Pointer[link] {
	h := load(s, at)*mixer + load(s, at+x.windowLen()-8)
	return &x.chains[(h^h>>29)*mixer>>(x.chainShift&63)]
}

// insert picks the window with the shortest chain, so that values with a common
// prefix or suffix do not share one. It starts from the end, since it is the
// prefix (sk_live_, postgres://) that also appears in ordinary text.
func (x *index) insert(n *needle) {
	best, shortest := 0, math.MaxInt
	for offset := len(n.text) - x.windowLen(); offset >= 0 && shortest > 0; offset-- {
		length := 0
		for l := x.chain(n.text, offset).Load(); l != nil && length < shortest; l = l.next {
			length++
		}
		if length < shortest {
			best, shortest = offset, length
		}
	}
	chain := x.chain(n.text, best)
	chain.Store(&link{head: load(n.text, best), offset: best, needle: n, next: chain.Load()})
	for start := best; start < best+x.stride; start++ {
		var sample [8]byte
		copy(sample[8-sampleLen:], n.text[start:])
		word, want := x.probe(binary.LittleEndian.Uint64(sample[:]))
		word.Or(want)
	}
}

// candidate returns the first of start, start+stride, ... from which a window may
// begin within one stride, or -1. All such windows hold the sample that ends the
// first of them.
func (x *index) candidate(s string, start int) int {
	stride := x.stride
	for i := start + x.windowLen() - 8; i >= 0 && i < len(s)-7; i += stride {
		if word, want := x.probe(load(s, i)); word.Load()&want == want {
			return i + 8 - x.windowLen()
		}
	}
	return -1
}

// match returns the span of the needles whose window is at s[at:].
func (x *index) match(s string, at int) (span Span) {
	head := load(s, at)
	for l := x.chain(s, at).Load(); l != nil; l = l.next {
		if l.head != head || l.offset > at {
			continue
		}
		start, text := at-l.offset, l.needle.text
		if strings.HasPrefix(s[start:], text) && l.needle.uses.Load() > 0 {
			if span.End == 0 {
				span.Start = start
			}
			span = Span{min(span.Start, start), max(span.End, start+len(text))}
		}
	}
	return span
}

func (x *index) holds(s string) bool {
	for i := x.candidate(s, 0); i >= 0; i = x.candidate(s, i+x.stride) {
		for at := i; at < min(i+x.stride, len(s)-x.windowLen()+1); at++ {
			if x.match(s, at).End != 0 {
				return true
			}
		}
	}
	return false
}

func (x *index) append(dst []Span, s string) []Span {
	first := len(dst)
	for i := x.candidate(s, 0); i >= 0; i = x.candidate(s, i+x.stride) {
		for at := i; at < min(i+x.stride, len(s)-x.windowLen()+1); at++ {
			span := x.match(s, at)
			if span.End == 0 {
				continue
			}
			if last := len(dst) - 1; last >= first && dst[last].Start <= span.Start && span.Start < dst[last].End {
				dst[last].End = max(dst[last].End, span.End)
			} else {
				dst = append(dst, span)
			}
		}
	}
	return dst
}
