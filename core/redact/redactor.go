package redact

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/scan"
	"github.com/belay/belay/core/internal/typeplan"
	"github.com/belay/belay/core/internal/valueset"
)

// Redactor masks secrets. It is safe for concurrent use. Wherever one is asked
// for, and as a receiver, nil means [Default].
type Redactor struct {
	engine   *scan.Engine
	settings *scan.Config // what the engine was compiled from
	plans    *typeplan.Cache
	names    []Detector // by scan.Detector
	hook     func(Detector)

	// A redactor is copied to narrow it to one request or one value. The original is
	// what New returned, and the rest is set only in a copy.
	original  *Redactor
	local     *valueset.Few // the secrets of one request
	arguments []keys.Class  // of the elements of one list: see Field.Among
	hints     *hider        // of a value that is writing itself: see Field.WrittenBy
	nesting   int           // how many LogValue results the value is inside
}

// New returns a redactor with the default detectors, changed by opts. It takes
// some milliseconds, so make one for the program and share it.
func New(opts ...Option) (*Redactor, error) {
	c := config{Config: scan.DefaultConfig(), names: builtinNames()}
	var errs []error
	for _, opt := range opts {
		if opt != nil {
			errs = append(errs, opt(&c))
		}
	}
	engine, err := scan.New(c.Config)
	err = errors.Join(append(errs, err)...)
	if err != nil {
		return nil, fmt.Errorf("redact: %w", err)
	}
	r := &Redactor{engine: engine, settings: &c.Config, plans: typeplan.NewCache(c.tags, engine), names: c.names, hook: c.hook}
	r.original = r
	return r, nil
}

// String returns s with its secrets masked. With none, it returns s itself.
func (r *Redactor) String(s string) string {
	s, _ = r.orDefault().text("", s)
	return s
}

// Append appends record to dst with its secrets masked, and returns the result.
// The record is read as complete, and can have many lines. It is not changed or
// kept, and must not share memory with the spare capacity of dst.
func (r *Redactor) Append(dst, record []byte) []byte {
	if out, changed := r.orDefault().append(dst, "", record); changed {
		return out
	}
	return append(dst, record...)
}

// append redacts the value of the field called name. If that has nothing to
// mask, it returns the value, and appends nothing.
func (r *Redactor) append(dst []byte, name string, value []byte) ([]byte, bool) {
	s := view(value)
	first, quiet := r.engine.Quiet(s, r.local)
	if quiet {
		return value, false
	}
	if members, ok := r.engine.SecretMembers(make([]valueset.Span, 0, 8), s, first, r.local); ok {
		if len(members) == 0 {
			return value, false
		}
		return r.appendMembers(slices.Grow(dst, len(s)+len(scan.DefaultMask)), s, members), true
	}
	w := r.borrow()
	defer w.release()
	if !w.Scan(name, s, first) {
		return value, false
	}
	return r.finish(slices.Grow(dst, len(s)+len(scan.DefaultMask)), w, name, s), true
}

// appendMembers appends the JSON in s with the contents of these strings masked.
func (r *Redactor) appendMembers(dst []byte, s string, members []valueset.Span) []byte {
	copied := 0
	for _, m := range members {
		value := s[m.Start:m.End]
		if r.engine.Pseudonymous() { // A pseudonym does not depend on the escaping.
			value = jsonbytes.Unquote(s[m.Start-1 : m.End+1])
		}
		dst = append(dst, s[copied:m.Start]...)
		dst = append(dst, r.replace(DetectKey, value)...)
		copied = m.End
	}
	return append(dst, s[copied:]...)
}

// text redacts the value of the field called name.
func (r *Redactor) text(name, s string) (string, bool) {
	first, quiet := r.engine.Quiet(s, r.local)
	if quiet {
		return s, false
	}
	w := r.borrow()
	defer w.release()
	if !w.Scan(name, s, first) {
		return s, false
	}
	w.out = r.finish(w.out[:0], w, name, s)
	return string(w.out), true
}

// finish reports what w found in s, and appends the redacted form of s.
func (r *Redactor) finish(dst []byte, w *workspace, name, s string) []byte {
	if r.hook != nil {
		for d := range w.Found {
			r.hook(r.names[d])
		}
	}
	return w.Append(dst, name, s)
}

// mask reports that d fired, and returns the replacement for a value that has
// no text to hash.
func (r *Redactor) mask(d Detector) string {
	r.fired(d)
	return r.engine.Mask()
}

// replace reports that d fired, and returns the replacement for value.
func (r *Redactor) replace(d Detector, value string) string {
	r.fired(d)
	return r.engine.Replacement(value)
}

func (r *Redactor) fired(d Detector) {
	if r.hook != nil {
		r.hook(d)
	}
}

// workspace is pooled memory for one call.
type workspace struct {
	scan.Scanner
	out []byte
}

// maxPooled is the largest buffer that is kept, so that one huge record does
// not hold memory for ever.
const maxPooled = 64 << 10

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func (r *Redactor) borrow() *workspace {
	w := workspaces.Get().(*workspace)
	w.Engine, w.Local = r.engine, r.local
	return w
}

func (w *workspace) release() {
	if w.Release() && cap(w.out) <= maxPooled {
		workspaces.Put(w)
	}
}

// view returns b as a string, for a call that does not keep it.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
