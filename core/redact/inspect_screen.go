package redact

import (
	"math"
	"reflect"

	"github.com/belay/belay/core/internal/typeplan"
)

// A wrapper passes a clean value on as it is, so encoding the value only to scan it
// would double the cost of logging it. Instead, a walk can gather all the names and
// strings that the JSON could have, in a text called the screen. If the engine finds
// no trigger there, the value is clean. In every other case, such as a marshaller, a
// long number or a trigger, the screening ends and the real encoder decides.

// screenedClean reports that the value just inspected certainly has nothing to mask.
func (w *walk) screenedClean(f Field) bool {
	if !w.screening || w.exceeded || f.Sensitive() {
		return false
	}
	_, quiet := f.r.engine.Quiet(view(w.screen), f.r.local)
	return quiet
}

// note adds a name or a string to the screen. It is quoted but not escaped, since
// the engine would undo the escapes.
func (w *walk) note(text string, after byte) {
	const maxScreen = 32 << 10
	w.screening = w.screening && len(w.screen)+len(text) < maxScreen
	if w.screening {
		w.screen = append(append(append(w.screen, '"'), text...), '"', after)
	}
}

func (w *walk) noteNumber(f Field, magnitude uint64) {
	if w.screening && !f.r.plainInteger(magnitude) {
		w.screening = false
	}
}

func (w *walk) noteFloat(f Field, x float64) {
	w.noteNumber(f, uint64(min(math.Abs(x), 1<<63)))
}

// screenValue is inspectValue for a value that needs no walk, and so can have no
// patch and no cycle. It only adds to the screen.
func (w *walk) screenValue(r *Redactor, v reflect.Value, p *typeplan.Plan) {
	switch p.Kind {
	case reflect.String:
		w.note(v.String(), ',')
	case reflect.Int, reflect.Int32, reflect.Int64:
		w.screening = w.screening && r.plainInteger(magnitude(v.Int()))
	case reflect.Struct:
		for i := 0; i < len(p.Members) && w.screening; i++ {
			m := &p.Members[i]
			if value := m.In(v); value.IsValid() {
				w.screenMember(r, value, m)
			}
		}
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && w.screening && !p.Elem.Inert; i++ {
			w.screenValue(r, v.Index(i), p.Elem)
		}
	default:
		w.inspectValue(r.Record(), v, p)
	}
}

func (w *walk) screenMember(r *Redactor, v reflect.Value, m *typeplan.Field) {
	// The name of a field that holds its mask would only be a false alarm.
	if m.Settable && r.engine.Masked(v.String()) {
		return
	}
	if m.IsTrigger || r.hasValues() {
		w.note(m.JSONName, ':')
	}
	w.screenValue(r, v, m.Plan)
}
