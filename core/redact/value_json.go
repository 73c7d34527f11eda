package redact

import (
	"errors"
	"reflect"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/valueset"
)

// appendJSON appends the redacted JSON of the value that w has just inspected, and
// reports whether that differs from what encoding/json wrote. If the encoder fails
// it appends nothing, and the error's text is redacted.
func (w *walk) appendJSON(dst []byte, f Field, value any, found *patch) (_ []byte, changed bool, _ error) {
	if w.exceeded {
		return jsonbytes.AppendString(dst, f.Unreadable()), true, nil
	}
	start := len(dst)
	dst, finished, err := w.encode(dst, value)
	if !finished {
		return jsonbytes.AppendString(dst, f.Unreadable()), true, nil
	}
	if err != nil {
		text, changed := f.r.Record().selfRendered(reflect.ValueOf(value), err.Error)
		if changed {
			err = errors.New(text)
		}
		return dst, changed, err
	}
	if found != nil {
		w.screen = append(w.screen[:0], dst[start:]...)
		in := jsonbytes.NewReader(view(w.screen))
		dst = found.apply(dst[:start], &in)
		changed = view(dst[start:]) != view(w.screen)
	}
	dst, masked := f.scanJSON(dst, start)
	return dst, changed || masked, nil
}

// encode appends what encoding/json writes for value. It reports false if a
// marshaller panicked.
func (w *walk) encode(dst []byte, value any) (_ []byte, finished bool, err error) {
	w.sink.buf = dst
	finished = guard(func() { err = w.encoder.Encode(value) })
	encoded := w.sink.buf
	w.sink.buf = nil
	if !finished || err != nil {
		return dst, finished, err
	}
	return encoded[:len(encoded)-len("\n")], true, nil
}

// scanJSON redacts dst[start:], which is the JSON value of the field.
func (f Field) scanJSON(dst []byte, start int) ([]byte, bool) {
	r := f.r
	nameIsQuiet := f.class&(keys.Sensitive|keys.Plain) == keys.Plain
	if nameIsQuiet {
		first, quiet := r.engine.Quiet(view(dst[start:]), r.local)
		if quiet {
			return dst, false
		}
		if members, ok := r.engine.SecretMembers(make([]valueset.Span, 0, 8), view(dst[start:]), first, r.local); ok {
			// The masked value is written after the original, and then moved over it.
			end := len(dst)
			dst = r.appendMembers(dst, view(dst[start:]), members)
			return append(dst[:start], dst[end:]...), len(members) > 0
		}
	}
	return f.scanAsMember(dst, start)
}

// scanAsMember is the slow path of scanJSON. The engine reads the value as the
// member of an object, to see its name.
func (f Field) scanAsMember(dst []byte, start int) ([]byte, bool) {
	r := f.r
	w := r.borrow()
	defer w.release()
	w.out = jsonbytes.AppendString(append(w.out[:0], '{'), f.nameForEngine())
	valueStart := len(w.out) + len(":")
	w.out = append(append(append(w.out, ':'), dst[start:]...), '}')
	masked, changed := r.append(dst[:start], "", w.out)
	if !changed {
		return dst, false
	}
	dst = masked
	object := jsonbytes.NewReader(view(dst[start:]))
	object.Enter('{')
	nameEnd := start + len("{") + len(object.Next())
	value := dst[min(nameEnd+len(":"), len(dst)-1) : len(dst)-len("}")]
	if len(value) == 0 || dst[len(dst)-1] != '}' { // Past a limit, the engine masks the object too.
		return jsonbytes.AppendString(dst[:start], r.engine.Mask()), true
	}
	changed = view(value) != view(w.out[valueStart:len(w.out)-len("}")])
	return append(dst[:start], value...), changed
}

// nameForEngine returns a name that has the field's class. That is not the field's
// own if it has the class from its parent or a sibling.
func (f Field) nameForEngine() string {
	const deciding = keys.Sensitive | keys.Counted
	switch {
	case !f.Sensitive() || f.r.engine.Keys.Class(f.name)&deciding == f.class&deciding:
		return f.name
	case f.class.Is(keys.Phone):
		return "phone_number"
	}
	return "client_secret"
}

// appendValue appends the redacted JSON of any value, for a caller that owns the
// encoding. Each marshaller is called once.
func (f Field) appendValue(dst []byte, value any) ([]byte, error) {
	if mask, ok := f.byName(reflect.ValueOf(value)); ok {
		return jsonbytes.AppendString(dst, mask), nil
	}
	// A masked copy is quicker than a patch, but not worth making for what the engine sees.
	if value != nil && f.r.plans.Of(reflect.TypeOf(value)).NeedsWalk {
		value, _ = f.maskedCopy(value)
	}
	w := borrowWalk()
	dst, _, err := w.appendJSON(dst, f, value, w.inspect(f, value, false))
	w.release()
	return dst, err
}
