package redact

import (
	"encoding"
	"log/slog"
	"reflect"

	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/typeplan"
)

// inspect returns the patch for a value's JSON, or nil if the bytes will show all
// that matters. It goes only where encoding/json goes, and calls no marshaller.
//
// With screen set it also gathers the value's names and strings, so that
// screenedClean can clear the value without encoding it. That spares a wrapper the
// work of an encoding whose result it would throw away.
func (w *walk) inspect(f Field, value any, screen bool) *patch {
	w.screen = w.screen[:0]
	w.screening = screen && !f.r.engine.HasPatterns()
	if !f.class.Is(keys.Plain) {
		w.note(f.name, ':')
	}
	return w.inspectAny(f, value)
}

// newPatch also ends the screening, because a value that has a patch is not clean.
func (w *walk) newPatch(f Field, v reflect.Value, a action) *patch {
	w.screening = false
	return &patch{field: f, value: v, action: a}
}

// inspectAny has short cuts for the types that decoded JSON is made of.
func (w *walk) inspectAny(f Field, value any) *patch {
	if w.noteScalar(f, value) {
		return nil
	}
	switch v := value.(type) {
	case map[string]any:
		return inspectMap(w, f, v)
	case map[string]string:
		return inspectMap(w, f, v)
	default:
		return w.inspectValue(f, reflect.ValueOf(value), f.r.plans.Of(reflect.TypeOf(value)))
	}
}

// noteScalar adds a value of one of the commonest scalar types to the screen, and
// reports whether it is of such a type.
func (w *walk) noteScalar(f Field, value any) bool {
	switch v := value.(type) {
	case nil, bool:
	case string:
		w.note(v, ',')
	case int:
		w.noteNumber(f, magnitude(int64(v)))
	case float64:
		w.noteFloat(f, v)
	default:
		return false
	}
	return true
}

func inspectMap[V any](w *walk, f Field, m map[string]V) *patch {
	if !w.enter() {
		return nil
	}
	var parent *patch
	for name, value := range m {
		w.note(name, ':')
		// The name of a scalar matters only if it ends a name that the map's own begins.
		if !f.class.Is(keys.Lead) && w.noteScalar(f, value) {
			continue
		}
		child := f.Child(name)
		found := w.inspectAny(child, value)
		if child.isUnseenIn(f) {
			found = w.alsoByName(child, reflect.ValueOf(value), found)
		}
		parent = parent.adopt(f, found, name, 0)
	}
	w.leave()
	return parent
}

func (w *walk) inspectValue(f Field, v reflect.Value, p *typeplan.Plan) *patch {
	mayEndName := p.Kind != reflect.Struct || p.EndsName
	dependsOnField := f.class.Is(keys.Lead) && mayEndName || f.r.arguments != nil
	if p.Inert || !p.NeedsWalk && !w.screening && !dependsOnField {
		return nil
	}
	if p.IsPlainString() || p.Kind == reflect.Struct && !p.NeedsWalk && !dependsOnField {
		w.screenValue(f.r, v, p)
		return nil
	}
	if !w.enter() {
		return nil
	}
	defer w.leave()
	switch {
	case p.Kind == reflect.Interface && v.CanInterface():
		return w.inspectAny(f, v.Interface())
	case p.Kind == reflect.Interface || p.Kind == reflect.Pointer:
		if v.IsNil() {
			return nil
		}
		return w.inspectValue(f, v.Elem(), f.r.plans.Of(v.Elem().Type()))
	}
	methods := p.MethodsOf(v)
	var found *patch
	if methods&typeplan.Marshaler == 0 {
		found = w.inspectContents(f, v, p)
	} else {
		w.screening = false
		if p.Declares || p.HoldsInterfaces || methods&typeplan.Error != 0 {
			found = w.newPatch(f, v, hideHints)
		}
	}
	if (p.Methods|p.AddressMethods)&(typeplan.Protobuf|typeplan.LogValuer) != 0 {
		found = w.inspectMethods(f, v, p, found)
	}
	return found
}

// inspectMethods adds to found what a protobuf message or a LogValuer asks for.
func (w *walk) inspectMethods(f Field, v reflect.Value, p *typeplan.Plan, found *patch) *patch {
	message := p.Message(v)
	hasLogValue := p.MethodsOf(v)&typeplan.LogValuer != 0 && v.CanInterface()
	if message == nil && !hasLogValue {
		return found
	}
	if found == nil {
		found = w.newPatch(f, v, copyAsIs)
	}
	found.value, found.message = v, message
	if hasLogValue {
		found.valuer, _ = reflect.TypeAssert[slog.LogValuer](withMethods(v, p, typeplan.LogValuer))
	}
	return found
}

func (w *walk) inspectContents(f Field, v reflect.Value, p *typeplan.Plan) *patch {
	switch {
	case p.Kind == reflect.Struct:
		return w.inspectStruct(f, v, p)
	case p.Kind == reflect.Map:
		return w.inspectEntries(f, v, p)
	case p.Bytes:
		// The engine may still know the base64 of the bytes.
		w.screening = w.screening && v.Len() == 0
		if _, quiet := f.r.engine.Quiet(view(v.Bytes()), f.r.local); !quiet {
			return w.newPatch(f, v, scanBytes)
		}
	case p.Kind == reflect.Slice || p.Kind == reflect.Array:
		return w.inspectElements(f, v, p)
	case p.Kind == reflect.String:
		w.note(v.String(), ',')
	case v.CanInt():
		w.noteNumber(f, magnitude(v.Int()))
	case v.CanUint():
		w.noteNumber(f, v.Uint())
	case v.CanFloat():
		w.noteFloat(f, v.Float())
	}
	return nil
}

func (w *walk) inspectStruct(f Field, v reflect.Value, p *typeplan.Plan) *patch {
	var parent *patch
	parentLeads := f.class.Is(keys.Lead) && p.EndsName
	for i := range p.Members {
		m := &p.Members[i]
		if !m.NeedsWalk && !parentLeads && !w.screening {
			continue
		}
		value := m.In(v)
		if !value.IsValid() || m.Settable && f.r.engine.Masked(value.String()) {
			continue
		}
		w.note(m.JSONName, ':')
		if !m.NeedsWalk && !parentLeads {
			w.screenValue(f.r, value, m.Plan)
			continue
		}
		child, unseen := f.member(v, m)
		var found *patch
		switch {
		case m.Tag != typeplan.None:
			found = w.newPatch(child, value, applyTag)
			found.tag = m.Tag
		case unseen && child.hidesAll():
			found = w.newPatch(child, value, scanByName)
		default:
			found = w.inspectValue(child, value, m.Plan)
			if unseen {
				found = w.alsoByName(child, value, found)
			}
		}
		parent = parent.adopt(f, found, m.JSONName, 0)
	}
	return parent
}

// alsoByName has the value of found, which can be nil, scanned under f's name.
func (w *walk) alsoByName(f Field, v reflect.Value, found *patch) *patch {
	if found == nil {
		return w.newPatch(f, v, scanByName)
	}
	found.rescan = true
	return found
}

func (w *walk) inspectEntries(f Field, v reflect.Value, p *typeplan.Plan) *patch {
	var parent *patch
	for entry := v.MapRange(); entry.Next() && !w.exceeded; {
		key, value := entry.Key(), entry.Value()
		name, isPlain := scalarText(key)
		hasMethod := p.Key.Methods&typeplan.Marshaler != 0 || !isPlain
		w.screening = w.screening && !hasMethod
		w.note(name, ':')
		child := f.Child(name)
		found := w.inspectValue(child, value, p.Elem)
		if child.isUnseenIn(f) {
			found = w.alsoByName(child, value, found)
		}
		if found != nil && hasMethod && key.Kind() != reflect.String {
			name = marshaledKey(key)
		}
		parent = parent.adopt(f, found, name, 0)
	}
	return parent
}

// marshaledKey returns the JSON name of a map key that has a method for it.
func marshaledKey(key reflect.Value) string {
	var text []byte
	guard(func() {
		if marshaler, ok := reflect.TypeAssert[encoding.TextMarshaler](key); ok {
			text, _ = marshaler.MarshalText() // The encoder reports a failure.
		} else if appender, ok := reflect.TypeAssert[encoding.TextAppender](key); ok {
			text, _ = appender.AppendText(nil)
		}
	})
	return string(text)
}

func (w *walk) inspectElements(f Field, v reflect.Value, p *typeplan.Plan) *patch {
	if p.Elem.Inert {
		return nil
	}
	var parent *patch
	for i := 0; i < v.Len() && !w.exceeded; i++ {
		child, value := f.Element(i), v.Index(i)
		found := w.inspectValue(child, value, p.Elem)
		if child.class != f.class {
			found = w.alsoByName(child, value, found)
		}
		parent = parent.adopt(f, found, "", i)
	}
	return parent
}

func magnitude(n int64) uint64 {
	if n < 0 {
		return -uint64(n)
	}
	return uint64(n)
}
