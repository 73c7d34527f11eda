package valueset

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// MaxFew is the most values that a Few is given, and also the most that it learns.
const MaxFew = 64

// Few is a set that is cheap to build, for the values of one request. Nil is the
// empty set.
//
// The values that a Few is given never change. A Few that comes from [Few.Open]
// can also learn values later, as a request's body is read, and every set that
// was made from it knows them too.
type Few struct {
	given    list
	learners []*learner
	// Memo is for the caller to keep something that it made from the set.
	Memo atomic.Value
}

// list is an immutable list of values, each in a few spellings.
//
// A search for them takes one pass for each text, so a filter comes first. As in
// index, it holds the pieces of a window at the end of each text, and the search
// tests one sample in each stride. It is small enough to build for every request.
type list struct {
	texts  []string
	values int
	stride int
	filter [16]uint64
}

// pieceLen is the length of a list's pieces and samples.
const pieceLen = 4

// probe returns the filter word and the bits in it for the piece at s[i:].
func (l *list) probe(s string, i int) (*uint64, uint64) {
	h := uint64(binary.LittleEndian.Uint32([]byte(s[i:i+pieceLen]))) * mixer
	return &l.filter[h>>60], 1<<(h>>54&63) | 1<<(h>>48&63) | 1<<(h>>42&63)
}

func (l *list) buildFilter() {
	const maxStride = 24
	l.stride, l.filter = maxStride, [16]uint64{}
	for _, text := range l.texts {
		l.stride = min(l.stride, len(text)-pieceLen+1)
	}
	for _, text := range l.texts {
		for i := range l.stride {
			word, want := l.probe(text, len(text)-pieceLen-i)
			*word |= want
		}
	}
}

// mayBeIn reports whether s passes the filter.
func (l *list) mayBeIn(s string) bool {
	if l == nil || l.values == 0 {
		return false
	}
	for i := l.stride - 1; i <= len(s)-pieceLen; i += l.stride {
		if word, want := l.probe(s, i); *word&want == want {
			return true
		}
	}
	return false
}

// learner holds the values that were learned so far. Readers take no lock.
type learner struct {
	mu      sync.Mutex
	learned atomic.Pointer[list] // nil until there is a value
}

// with returns the list of l's values and these. It leaves out values that are
// too short or too long, and those past MaxFew.
func (l list) with(values ...string) list {
	before := l.values
	l.texts = slices.Clip(l.texts)
	for _, v := range values {
		v = strings.TrimSpace(v)
		fits := l.values < MaxFew && len(v) >= MinLen && len(v) <= MaxLen
		if fits && !slices.Contains(l.texts, v) {
			l.texts = appendSpellings(l.texts, v)
			l.values++
		}
	}
	if l.values > before {
		l.buildFilter()
	}
	return l
}

func (l *list) in(s string) bool {
	if !l.mayBeIn(s) {
		return false
	}
	for _, text := range l.texts {
		if len(text) <= len(s) && strings.Contains(s, text) {
			return true
		}
	}
	return false
}

func (l *list) append(dst []Span, s string) []Span {
	if !l.mayBeIn(s) {
		return dst
	}
	for _, text := range l.texts {
		for at := 0; ; {
			i := strings.Index(s[at:], text)
			if i < 0 {
				break
			}
			at += i + len(text)
			dst = append(dst, Span{at - len(text), at})
		}
	}
	return dst
}

// With returns the set of f's values and these. It leaves out values that are
// too short or too long, and those past MaxFew. If none is left, it returns f.
func (f *Few) With(values ...string) *Few {
	var before list
	var learners []*learner
	if f != nil {
		before, learners = f.given, f.learners
	}
	given := before.with(values...)
	if given.values == before.values {
		return f
	}
	return &Few{given: given, learners: learners}
}

// Open returns a set that has f's values and these, and can learn more.
func (f *Few) Open(values ...string) *Few {
	// One allocation holds all that a request usually needs.
	open := new(struct {
		few     Few
		learner learner
		room    [1]*learner
	})
	open.few.learners = append(open.room[:0], &open.learner)
	if f != nil {
		open.few.given = f.given
		open.few.learners = append(open.few.learners, f.learners...)
	}
	open.few.given = open.few.given.with(values...)
	return &open.few
}

// IsOpen reports whether f can learn values.
func (f *Few) IsOpen() bool { return f != nil && len(f.learners) > 0 }

// Learn adds a value to f and to the open sets that f was made from. It does
// nothing if f is not open. It may run beside searches.
func (f *Few) Learn(value string) {
	if f == nil {
		return
	}
	for _, l := range f.learners {
		l.learn(value)
	}
}

func (l *learner) learn(value string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var before list
	if learned := l.learned.Load(); learned != nil {
		before = *learned
	}
	after := before.with(value)
	if after.values > before.values {
		l.learned.Store(&after)
	}
}

// Empty reports whether f has no values so far.
func (f *Few) Empty() bool {
	if f == nil {
		return true
	}
	hasLearned := func(l *learner) bool { return l.learned.Load() != nil }
	return f.given.values == 0 && !slices.ContainsFunc(f.learners, hasLearned)
}

// In reports whether s holds any of the values.
func (f *Few) In(s string) bool {
	if f == nil {
		return false
	}
	for _, l := range f.learners {
		if l.learned.Load().in(s) {
			return true
		}
	}
	return f.given.in(s)
}

// Append adds to dst the places in s that hold one of the values.
func (f *Few) Append(dst []Span, s string) []Span {
	if f == nil {
		return dst
	}
	for _, l := range f.learners {
		dst = l.learned.Load().append(dst, s)
	}
	return f.given.append(dst, s)
}

// Union returns the set of the values in f or g. That is f itself if g adds none.
func (f *Few) Union(g *Few) *Few {
	if f == nil || f == g {
		return g
	}
	if g == nil {
		return f
	}
	union := &Few{given: list{texts: slices.Clip(f.given.texts), values: f.given.values}, learners: slices.Clip(f.learners)}
	for _, text := range g.given.texts {
		if !slices.Contains(f.given.texts, text) {
			union.given.texts = append(union.given.texts, text)
			union.given.values++
		}
	}
	for _, l := range g.learners {
		if !slices.Contains(f.learners, l) {
			union.learners = append(union.learners, l)
		}
	}
	if union.given.values == f.given.values && len(union.learners) == len(f.learners) {
		return f
	}
	union.given.buildFilter()
	return union
}
