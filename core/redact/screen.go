package redact

import (
	"math"

	"github.com/belay/belay/core/internal/keys"
)

// Screen picks out the fields of a record that may have something to mask. It
// reads all their texts in one pass, which is quicker than redacting each, and
// most records have no such field. Like [Field], it is for writing adapters.
//
// A Screen serves one record, and is meant to live on the stack.
type Screen struct {
	r       *Redactor // nil if no field can be cleared
	values  bool
	used    int
	cleared uint64
	ends    [64]uint16 // by field, where its text ends
	texts   [384]byte  // each followed by a newline
}

// Begin readies a zero Screen for the children of parent.
func (s *Screen) Begin(parent Field) {
	if !parent.class.Is(keys.Sensitive | keys.Lead) {
		s.r = parent.r
		s.values = parent.r.hasValues()
	}
}

// Text offers field number i. For a boolean, a float, a time or a duration, the
// text is empty. Numbers must rise from call to call.
func (s *Screen) Text(i int, name, text string) {
	r := s.r
	if r == nil || uint(i) >= uint(len(s.ends)) {
		return
	}
	if !r.engine.Keys.Class(name).Ordinary() || s.values && r.engine.Known(name, r.local) {
		return
	}
	if text != "" {
		end := s.used + len(text)
		if end >= len(s.texts) {
			return
		}
		copy(s.texts[s.used:end], text)
		s.texts[end] = '\n'
		s.ends[i] = uint16(end + 1)
		s.used = end + 1
	}
	s.cleared |= 1 << i
}

// Int is [Screen.Text] for an integer.
func (s *Screen) Int(i int, name string, value int64) {
	if s.r != nil && value >= 0 && s.r.plainInteger(uint64(value)) {
		s.Text(i, name, "")
	}
}

// Float is [Screen.Text] for a floating-point number.
func (s *Screen) Float(i int, name string, value float64) {
	s.Int(i, name, int64(min(math.Abs(value), 1<<62)))
}

// Cleared returns a bit for each offered field that certainly has nothing to
// mask. The others take a closer look.
//
// The engine reads the texts until it finds a trigger. The field that holds the
// trigger loses its bit, and the engine goes on from the next field.
func (s *Screen) Cleared() uint64 {
	texts := view(s.texts[:s.used])
	if s.values && s.r.engine.Known(texts, s.r.local) {
		return 0
	}
	for i, from := 0, 0; from < len(texts); from = int(s.ends[i]) {
		hit := s.r.engine.FirstTrigger(texts, from)
		if hit < 0 {
			break
		}
		for int(s.ends[i]) <= hit {
			i++
		}
		s.cleared &^= 1 << i
	}
	return s.cleared
}
