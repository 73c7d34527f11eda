package redact

import (
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/typeplan"
)

// Declarations masks what only a Go value can show, and leaves the rest to a
// redactor that reads the logger's output. That is struct tags, Go field names, the
// text in byte slices, LogValue methods and protobuf's debug_redact.
//
// It is for writing the adapter of a logger, such as zerolog, whose hooks for
// values are shared by all its loggers. Such a hook cannot know which redactor will
// read the output, so a Declarations applies every redactor that is in use. The
// zero value uses [Default]. It is safe for concurrent use.
type Declarations struct {
	adding sync.Mutex
	// inUse has the latest redactor first. The zero pointer stands for the default.
	inUse atomic.Pointer[[]weak.Pointer[Redactor]]
}

// Add says that r is in use, until it is garbage. It is cheap to call again.
func (d *Declarations) Add(r *Redactor) {
	var added weak.Pointer[Redactor]
	if !r.isDefault() {
		added = weak.Make(r.original)
	}
	if list := d.inUse.Load(); list != nil && (*list)[0] == added {
		return
	}
	d.adding.Lock()
	defer d.adding.Unlock()
	next := []weak.Pointer[Redactor]{added}
	if list := d.inUse.Load(); list != nil {
		next = append(next, slices.DeleteFunc(slices.Clone(*list), func(p weak.Pointer[Redactor]) bool {
			return p == added || p != weak.Pointer[Redactor]{} && p.Value() == nil
		})...)
	}
	d.inUse.Store(&next)
}

// redactors appends the redactors that are in use.
func (d *Declarations) redactors(dst []*Redactor) []*Redactor {
	if list := d.inUse.Load(); list != nil {
		for _, p := range *list {
			if p == (weak.Pointer[Redactor]{}) {
				dst = append(dst, Default())
			} else if r := p.Value(); r != nil {
				dst = append(dst, r)
			}
		}
	}
	if len(dst) == 0 {
		dst = append(dst, Default())
	}
	return dst
}

// Marshal returns the JSON that marshal gives for value, masked. It calls marshal
// at most once. A value that is past a limit, or whose marshaller panics, is masked whole.
func (d *Declarations) Marshal(value any, marshal func(any) ([]byte, error)) ([]byte, error) {
	redactors := d.redactors(make([]*Redactor, 0, 4))
	first := redactors[0].Record()
	patches := make([]*patch, 0, 4)
	for _, r := range redactors {
		var w walk
		if found := w.inspect(r.Record(), value, false); found != nil {
			patches = append(patches, found)
		}
		if w.exceeded {
			return jsonbytes.AppendString(nil, first.Unreadable()), nil
		}
	}
	var encoded []byte
	var err error
	if !guard(func() { encoded, err = marshal(value) }) {
		return jsonbytes.AppendString(nil, first.Unreadable()), nil
	}
	if err != nil {
		return nil, d.hideIn(err, reflect.ValueOf(value))
	}
	for _, p := range patches {
		in := jsonbytes.NewReader(view(encoded))
		encoded = p.apply(make([]byte, 0, len(encoded)+32), &in)
	}
	return encoded, nil
}

// Err returns err, or if it or an error that it wraps has tagged fields, an error
// in whose message they are masked.
func (d *Declarations) Err(err error) error { return d.hideIn(err, reflect.ValueOf(err)) }

// hideIn masks the hints of v in the message of err.
func (d *Declarations) hideIn(err error, v reflect.Value) error {
	for _, r := range d.redactors(make([]*Redactor, 0, 4)) {
		h := r.Record().hintsOf(v, typeplan.None)
		if h == nil {
			continue
		}
		var text string
		if !guard(func() { text = err.Error() }) {
			return redactedError{text: r.mask(DetectLimit)}
		}
		if hidden := h.hide(text); hidden != text {
			err = &redactedError{text: hidden, is: matcher(err)}
		}
	}
	return err
}
