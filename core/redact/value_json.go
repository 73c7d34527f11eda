package redact

import (
	"errors"
	"reflect"

	"github.com/belay/belay/core/internal/jsonbytes"
	"github.com/belay/belay/core/internal/keys"
	"github.com/belay/belay/core/internal/scan"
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
	if w.screenedClean(f) {
		return dst, false, nil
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
	if f.class&(keys.Sensitive|keys.Plain) == keys.Plain {
		if _, quiet := r.engine.Quiet(view(dst[start:]), r.local); quiet {
			return dst, false
		}
	}
	// The engine reads the value as the member of an object, to see its name.
	w := r.borrow()
	defer w.release()
	w.out = jsonbytes.AppendString(append(w.out[:0], '{'), f.nameForEngine())
	valueStart := len(w.out) + len(":")
	w.out = append(append(append(w.out, ':'), dst[start:]...), '}')
	if !w.Scan("", view(w.out), scan.Hit{}) {
		return dst, false
	}
	dst = r.finish(dst[:start], w, "", view(w.out))
	object := jsonbytes.NewReader(view(dst[start:]))
	object.Enter('{')
	nameEnd := start + len("{") + len(object.Next())
	value := dst[min(nameEnd+len(":"), len(dst)-1) : len(dst)-len("}")]
	if len(value) == 0 || dst[len(dst)-1] != '}' { // Past a limit, the engine masks the object too.
		return jsonbytes.AppendString(dst[:start], r.engine.Mask()), true
	}
	changed := view(value) != view(w.out[valueStart:len(w.out)-len("}")])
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
	w := borrowWalk()
	// Scanning the bytes is quicker than screening, unless they hold sensitive names.
	value, copied := f.maskedCopy(value)
	dst, _, err := w.appendJSON(dst, f, value, w.inspect(f, value, copied))
	w.release()
	return dst, err
}
