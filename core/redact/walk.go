package redact

import (
	"encoding/json"
	"reflect"
	"sync"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/typeplan"
)

// How a Go value is redacted
//
// One engine judges every value, and it reads JSON. So a value gets the same
// masks whichever logger writes it.
//
// For the JSON form, encoding/json renders the value and the engine scans those
// bytes (value_json.go). Some things cannot be seen in the bytes: a struct tag, a
// Go name that a json tag replaced, the text in a []byte, a LogValue method.
// Reflection finds those first (inspect.go), and notes each as a patch. A patch
// changes the encoder's output (patch.go), so it cannot bring back a field that
// the encoder left out.
//
// Fmt's output has no quotes, so its values cannot be told apart reliably. For the
// text form, a walk writes JSON that has the same members as fmt would print. The
// engine scans that, and the result is printed in fmt's style (value_text.go).
//
// A type with its own Error, String or Marshal method decides what it shows. The
// values of its tagged fields are looked for in what it printed (hints.go).

// walk is pooled memory for reading one Go value.
type walk struct {
	budget
	out []byte

	// encoder appends to sink.
	encoder *json.Encoder
	sink    appendWriter

	// screen gathers the names and strings of a value while screening is set.
	screen    []byte
	screening bool

	nodes []textNode
}

// budget holds a walk to the limits on depth and size.
type budget struct {
	depth, seen int
	exceeded    bool
}

// enter counts a value and steps into it, unless that would pass a limit. A call
// that returns true is followed by one of leave.
func (b *budget) enter() bool {
	b.seen++
	b.exceeded = b.exceeded || b.depth == maxDepth || b.seen > maxValues
	if b.exceeded {
		return false
	}
	b.depth++
	return true
}

func (b *budget) leave() { b.depth-- }

type appendWriter struct{ buf []byte }

func (a *appendWriter) Write(p []byte) (int, error) {
	a.buf = append(a.buf, p...)
	return len(p), nil
}

var walks = sync.Pool{New: func() any {
	w := new(walk)
	w.encoder = json.NewEncoder(&w.sink)
	w.encoder.SetEscapeHTML(false) // As all three loggers do.
	return w
}}

func borrowWalk() *walk { return walks.Get().(*walk) }

func (w *walk) release() {
	const maxPooledNodes = 1024
	clear(w.nodes)
	w.budget, w.nodes = budget{}, w.nodes[:0]
	if cap(w.out) <= maxPooled && cap(w.screen) <= maxPooled && cap(w.nodes) <= maxPooledNodes {
		walks.Put(w)
	}
}

// member returns the field for the member of the struct v that is described by m.
// It also reports whether that field is sensitive in a way that the engine cannot
// tell from the JSON name.
func (f Field) member(v reflect.Value, m *typeplan.Field) (child Field, unseen bool) {
	child = f.Child(m.JSONName)
	if child.class.Is(keys.Exempt) || child.hidesAll() {
		return child, child.isUnseenIn(f)
	}
	other := child
	if m.GoName != m.JSONName {
		other = f.Child(m.GoName)
	}
	if m.NamedBy != nil {
		name, _ := v.FieldByIndexErr(m.NamedBy) // It is beside the member, which is present.
		if named := f.Child(name.String()); named.hidesAll() && !named.class.Is(keys.Vague) {
			other = named
		}
	}
	if other.Sensitive() && other.class != child.class {
		return other, true
	}
	return child, child.isUnseenIn(f)
}

// isUnseenIn reports whether f is sensitive only by its own name and its parent's
// together, as "number" is in "card".
func (f Field) isUnseenIn(parent Field) bool {
	parentOnlyLeads := parent.class.Is(keys.Lead) && !parent.hidesAll() && !parent.class.Is(keys.Phone)
	return f.Sensitive() && parentOnlyLeads && !f.r.engine.Keys.Class(f.name).Is(keys.Sensitive)
}
